/* The first bytes of the binary formats, which are never to be taken for text. */
#ifndef TT_INPUT_MAGIC_H
#define TT_INPUT_MAGIC_H

#include "base/vec.h"

/* Whether `bytes` start with `mark`, or are all that a cut has left of it. */
static inline bool tt_starts_like(tt_str bytes, tt_str mark)
{
    return tt_str_starts(bytes, mark) || tt_str_starts(mark, bytes);
}

bool tt_is_log(tt_str head);
/* Of protocol 2 to 5. */
bool tt_is_pickle(tt_str head);
bool tt_is_sqlite(tt_str head);

#endif
