/* The steps' amounts, in the order in which tables show them. */
#ifndef TT_TABLES_AMOUNTS_H
#define TT_TABLES_AMOUNTS_H

#include "model/analysis.h"

typedef struct {
    const char *name;
    const tt_step_amounts *amount;
    bool has_rate;
} tt_listed_amount;

typedef struct {
    tt_listed_amount at[TT_MOST_AMOUNTS + 1];
    size_t len;
} tt_amount_list;

/* After a survey. Tokens come first, even if no step has any, and then the others by name. */
void tt_list_amounts(tt_query *query, tt_amount_list *out);

#endif
