/* The catalog as SQLite's virtual tables. Nothing is read until a statement names one. */
#ifndef TT_SQL_VIRTUAL_H
#define TT_SQL_VIRTUAL_H

#include <sqlite3.h>

#include "core/table.h"
#include "core/trace.h"

/* Set the first two, and zero the rest. */
typedef struct {
    tt_trace *trace;
    const tt_select *select;
    sqlite3 *db;
    sqlite3 *store; /* A temporary file, for tables that are scanned more than once. */
    struct tt_sql_entry *entries;
    tt_notes notes;
    tt_error failure; /* A table's own, behind the error that SQLite gives. */
} tt_database;

/* Call tt_database_close whatever the outcome. It leaves the notes. */
tt_status tt_database_open(tt_database *database, tt_error *err);
void tt_database_close(tt_database *database);
/* The type and hint of a result's column that was declared so, or NULL for an expression. */
tt_column tt_column_declared(const char *declaration);

#endif
