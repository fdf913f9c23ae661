/* Chooses the reader of an SQLite database by its tables. */
#include "read/common/readers.h"
#include "read/foreign.h"
#include "read/rocm/rocm.h"

static tt_status has_table(tt_sqlite_input *database, const char *table, bool *has_it, tt_error *err)
{
    sqlite3_stmt *rows;
    TT_TRY(tt_sqlite_select(database, table, "id", "", &rows, err));
    *has_it = rows != NULL;
    return TT_OK;
}

static tt_status read_open_database(tt_trace *trace, tt_sqlite_input *database, tt_error *err)
{
    bool is;
    TT_TRY(has_table(database, "StringIds", &is, err));
    if (is)
        return tt_read_nsys(trace, database, err);
    TT_TRY(tt_is_rocpd(database, &is, err));
    if (is)
        return tt_read_rocpd(trace, database, err);
    const char *table, *what;
    for (size_t i = 0; (what = tt_foreign_database(i, &table)); i++) {
        TT_TRY(has_table(database, table, &is, err));
        if (is)
            return tt_refuse_foreign(database->name, what, err);
    }
    return tt_refuse_foreign(database->name, "an SQLite database, but neither Nsight Systems' nor rocprofv3's", err);
}

tt_status tt_read_database(tt_trace *trace, tt_input *input, tt_error *err)
{
    tt_sqlite_input database = {0};
    tt_status status = tt_sqlite_open(&database, input, err);
    if (status == TT_OK)
        status = read_open_database(trace, &database, err);
    tt_sqlite_close(&database);
    return status;
}
