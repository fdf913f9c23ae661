/* Cuts a column's texts to its width, so that those that differ still do. */
#ifndef TT_OUTPUT_CUTS_H
#define TT_OUTPUT_CUTS_H

#include "base/intern.h"

/* Set `limit`, and zero the rest. */
typedef struct {
    size_t limit;
    tt_interner wholes, texts;
    TT_VEC(uint32_t) shown; /* By whole text. */
} tt_cuts;

/* These two are false when memory runs out. First add each text that is too wide, then settle them. */
bool tt_cuts_add(tt_cuts *cuts, tt_str text);
bool tt_cuts_settle(tt_cuts *cuts);
/* Appends one of them, exactly `limit` wide. */
void tt_cuts_show(const tt_cuts *cuts, tt_buf *out, tt_str text);
void tt_cuts_free(tt_cuts *cuts);

#endif
