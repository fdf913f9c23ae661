/* Device kernels' names, for a terminal. What tells them apart is in the middle, where it would be cut out. */
#ifndef TT_TABLES_BRIEF_H
#define TT_TABLES_BRIEF_H

#include "base/intern.h"

/* Appends it without its types, parameters and settings. Any other name is appended as it is. `name` must have a NUL
 * after it. */
void tt_add_brief_name(tt_buf *out, tt_str name);

/* The names that one table has. Zero-initialised means none. */
typedef struct {
    tt_interner wholes, texts;
    TT_VEC(uint32_t) shown; /* By whole name: its text, plus one, where the brief name alone would not do. */
    bool is_settled, failed;
} tt_brief_names;

void tt_brief_names_add(tt_brief_names *names, tt_str name);
/* As tt_add_brief_name, once all have been added. Where others would be alike, the words that tell it from them follow
 * in brackets. A lack of memory at any time goes in `out`. */
void tt_add_distinct_name(tt_buf *out, tt_brief_names *names, tt_str name);
void tt_brief_names_free(tt_brief_names *names);

#endif
