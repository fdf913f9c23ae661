/* The steps' amounts, in the order in which tables show them. */
#ifndef TT_TABLES_AMOUNTS_H
#define TT_TABLES_AMOUNTS_H

#include "model/analysis.h"

typedef struct {
    const char *name;
    const tt_step_amounts *amount;
    bool has_rate;
    tt_hint hint; /* Other than TT_HINT_NONE for whole numbers that the system counted. */
} tt_listed_amount;

typedef struct {
    tt_listed_amount at[TT_MOST_AMOUNTS + TT_OWN_AMOUNTS];
    size_t len;
} tt_amount_list;

/* After a survey. Tokens come first, even if no step has any, then the others that the program gave by name,
 * and last those that the toolkit knows by itself. */
void tt_list_amounts(tt_query *query, tt_amount_list *out);

#endif
