/* SQLite reads through a file system of ours that has one read-only file: a descriptor. So a pipe's copy needs no name,
 * and no journal beside the input is looked for. */
#include "input/sqlite_input.h"

#include <stdio.h>
#include <unistd.h>

#include "input/chunks.h"
#include "util/file.h"

typedef struct {
    sqlite3_file base;
    const tt_sqlite_input *database;
} open_file;

static int read_file(sqlite3_file *file, void *to, int len, sqlite3_int64 offset)
{
    const tt_sqlite_input *d = ((open_file *)file)->database;
    size_t got;
    tt_error ignored;
    if (tt_read_at(d->fd, d->name, (uint64_t)offset, to, (size_t)len, &got, &ignored) != TT_OK)
        return SQLITE_IOERR_READ;
    memset((char *)to + got, 0, (size_t)len - got);
    return got == (size_t)len ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
    *size = (sqlite3_int64)((open_file *)file)->database->size;
    return SQLITE_OK;
}

static int close_file(sqlite3_file *file)
{
    (void)file;
    return SQLITE_OK;
}

static int lock_file(sqlite3_file *file, int level)
{
    (void)file, (void)level;
    return SQLITE_OK;
}

static int control_file(sqlite3_file *file, int request, void *argument)
{
    (void)file, (void)request, (void)argument;
    return SQLITE_NOTFOUND;
}

static int file_traits(sqlite3_file *file)
{
    (void)file;
    return SQLITE_IOCAP_IMMUTABLE;
}

static int open_the_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *granted)
{
    static const sqlite3_io_methods methods = {.iVersion = 1,
                                               .xClose = close_file,
                                               .xRead = read_file,
                                               .xFileSize = file_size,
                                               .xLock = lock_file,
                                               .xUnlock = lock_file,
                                               .xFileControl = control_file,
                                               .xDeviceCharacteristics = file_traits};
    (void)name;
    *(open_file *)file = (open_file){{flags & SQLITE_OPEN_MAIN_DB ? &methods : NULL}, (const tt_sqlite_input *)vfs};
    if (granted)
        *granted = SQLITE_OPEN_READONLY;
    return file->pMethods ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int full_name(sqlite3_vfs *vfs, const char *name, int room, char *out)
{
    (void)vfs;
    snprintf(out, (size_t)room, "%s", name);
    return SQLITE_OK;
}

static tt_status failure(const tt_sqlite_input *d, tt_error *err)
{
    int code = sqlite3_errcode(d->db);
    TT_NEED(code != SQLITE_NOMEM, err);
    return tt_fail(err, code == SQLITE_IOERR ? TT_SYSTEM : TT_BAD_INPUT,
                   "%s: cannot read this SQLite database: %s; if it was cut off or changed, export it again", d->name,
                   sqlite3_errmsg(d->db));
}

tt_status tt_sqlite_open(tt_sqlite_input *database, tt_input *input, tt_error *err)
{
    tt_sqlite_input *d = database;
    d->name = input->file->name;
    if (input->below || !input->file->seekable) {
        d->fd = -1;
        d->owns_fd = true;
        TT_TRY(tt_input_copy_to_temp(input, &d->fd, &d->size, err));
    } else {
        d->fd = input->file->fd;
        d->size = input->file->size;
    }
    enum { LEAST_PAGE = 512 };
    if (input->file->cut || d->size % LEAST_PAGE) /* SQLite would take the rest of the last page for zeros. */
        return tt_fail_in(err, TT_BAD_INPUT, d->name,
                          "byte %llu: this SQLite database is cut off; copy or export it again",
                          (unsigned long long)d->size);
    const sqlite3_vfs *usual = sqlite3_vfs_find(NULL);
    TT_NEED(usual, err);
    snprintf(d->vfs_name, sizeof d->vfs_name, "tracetool-%p", (void *)d);
    d->vfs = *usual;
    d->vfs.zName = d->vfs_name;
    d->vfs.szOsFile = sizeof(open_file);
    d->vfs.xOpen = open_the_file;
    d->vfs.xFullPathname = full_name;
    TT_NEED(sqlite3_vfs_register(&d->vfs, 0) == SQLITE_OK, err);
    if (sqlite3_open_v2("input", &d->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, d->vfs_name) != SQLITE_OK)
        return failure(d, err);
    sqlite3_limit(d->db, SQLITE_LIMIT_LENGTH, TT_MAX_PIECE);
    bool ok = sqlite3_db_config(d->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) == SQLITE_OK &&
              sqlite3_db_config(d->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) == SQLITE_OK &&
              sqlite3_db_config(d->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) == SQLITE_OK &&
              sqlite3_db_config(d->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) == SQLITE_OK &&
              sqlite3_drop_modules(d->db, NULL) == SQLITE_OK &&
              sqlite3_exec(d->db, "PRAGMA cell_size_check = ON", NULL, NULL, NULL) == SQLITE_OK;
    return ok ? TT_OK : failure(d, err);
}

static int add_column(void *list, int count, char **values, char **names)
{
    (void)names;
    if (count > 1 && values[1])
        tt_buf_printf(list, " %s ", values[1]);
    return 0;
}

/* `present` has the table's columns, each between spaces. */
static tt_status word_select(const tt_sqlite_input *d, tt_buf *sql, const char *table, const char *columns,
                             const char *present, tt_error *err)
{
    sql->len = 0;
    for (const char *at = columns; *at; at += strspn(at, "! ")) {
        char spaced[64];
        int len = (int)strcspn(at, "! ");
        snprintf(spaced, sizeof spaced, " %.*s ", len, at);
        bool has_it = strcasestr(present, spaced);
        if (!has_it && at[len] == '!')
            return tt_fail_in(err, TT_BAD_INPUT, d->name, "the table %s has no column '%.*s'; export it again", table,
                              len, at);
        tt_buf_printf(sql, has_it ? "%s [%.*s]" : "%s NULL", at == columns ? "SELECT" : ",", len, at);
        at += len;
    }
    return TT_OK;
}

tt_status tt_sqlite_select(tt_sqlite_input *database, const char *table, const char *columns, const char *rest,
                           sqlite3_stmt **out, tt_error *err)
{
    *out = NULL;
    tt_buf sql = {0}, present = {0};
    tt_buf_printf(&sql, "PRAGMA table_info(%s)", table); /* It leaves out generated columns, which are code. */
    tt_status status = TT_OK;
    if (!sql.failed && sqlite3_exec(database->db, sql.at, add_column, &present, NULL) != SQLITE_OK)
        status = failure(database, err);
    if (status == TT_OK && present.len && !present.failed) {
        status = word_select(database, &sql, table, columns, present.at, err);
        tt_buf_printf(&sql, " FROM %s %s", table, rest);
        if (status == TT_OK && !sql.failed && sqlite3_prepare_v2(database->db, sql.at, -1, out, NULL) != SQLITE_OK)
            status = failure(database, err);
    }
    free(sql.at);
    free(present.at);
    TT_NEED(!sql.failed && !present.failed, err);
    return status;
}

tt_status tt_sqlite_step(tt_sqlite_input *database, sqlite3_stmt *statement, bool *has_row, tt_error *err)
{
    int code = statement ? sqlite3_step(statement) : SQLITE_DONE;
    *has_row = code == SQLITE_ROW;
    return *has_row || code == SQLITE_DONE ? TT_OK : failure(database, err);
}

void tt_sqlite_close(tt_sqlite_input *database)
{
    for (sqlite3_stmt *open; database->db && (open = sqlite3_next_stmt(database->db, NULL));)
        sqlite3_finalize(open);
    sqlite3_close(database->db);
    if (database->vfs.zName)
        sqlite3_vfs_unregister(&database->vfs);
    if (database->owns_fd && database->fd >= 0)
        close(database->fd);
}
