/* The tables that a query can name. */
#ifndef TT_CATALOG_H
#define TT_CATALOG_H

#include <tracetool/tracetool.h>

typedef struct {
    const char *name;
    tt_status (*plain)(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err);
    tt_status (*of_kind)(tt_trace *trace, const tt_select *select, int kind, tt_table **out, tt_error *err);
    int kind;
} tt_sql_table;

/* Ends with one that has no name. */
extern const tt_sql_table tt_sql_tables[];

#endif
