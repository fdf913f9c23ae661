/* An input that is an SQLite database, opened so that nothing in it runs and nothing is written beside it. */
#ifndef TT_INPUT_SQLITE_INPUT_H
#define TT_INPUT_SQLITE_INPUT_H

#include <sqlite3.h>

#include "input/input.h"

/* It must not move while it is open. */
typedef struct {
    sqlite3_vfs vfs;
    char vfs_name[40];
    const char *name;
    int fd;
    bool owns_fd;
    uint64_t size;
    sqlite3 *db;
} tt_sqlite_input;

/* Initialises a zeroed database. Call tt_sqlite_close whatever the outcome, before the input is closed. */
tt_status tt_sqlite_open(tt_sqlite_input *database, tt_input *input, tt_error *err);
/* Selects `columns`, which have spaces between them, and then the `rest` of the statement. A column that the table
 * lacks is NULL in every row, or an error if it ends in '!'. `*out` is NULL if there is no such table. */
tt_status tt_sqlite_select(tt_sqlite_input *database, const char *table, const char *columns, const char *rest,
                           sqlite3_stmt **out, tt_error *err);
tt_status tt_sqlite_step(tt_sqlite_input *database, sqlite3_stmt *statement, bool *has_row, tt_error *err);
void tt_sqlite_close(tt_sqlite_input *database); /* Finalises its statements. */

#endif
