/* What tells a text from others that are much like it. */
#ifndef TT_UTIL_DISTINCT_H
#define TT_UTIL_DISTINCT_H

#include "base/vec.h"

/* `sorted` has `count` different texts, in the order of tt_str_compare. Appends, with commas between them, the words
 * at which the one at `index` parts from the rest: "128,true" for f<128,true> beside f<128,false> and f<64,true>. */
void tt_add_distinct_words(tt_buf *out, const tt_str *sorted, size_t count, size_t index);

#endif
