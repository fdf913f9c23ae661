/* Every table, named once. The command, SQL, Python and the report all find them here. */
#ifndef TT_CATALOG_H
#define TT_CATALOG_H

#include "model/analysis.h"

typedef struct {
    const char *name; /* In SQL. A command's own table has the command's name. */
    const tt_analysis *analysis;
    const void *opts;
    bool not_in_sql;
} tt_catalog_entry;

/* Ends with one that has no name. */
extern const tt_catalog_entry tt_catalog[];

/* Its `analysis` is NULL if there is no such table. */
tt_question tt_question_named(const char *name);

#endif
