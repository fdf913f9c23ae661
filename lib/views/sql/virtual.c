/* A table's first scan streams. Any further one, as of a join's inner table, is served from a copy with an index. */
#include "views/sql/virtual.h"

#include "views/catalog.h"

typedef struct tt_sql_entry {
    tt_database *database;
    const tt_catalog_entry *about;
} entry;

typedef struct {
    sqlite3_vtab base;
    const entry *of;
    tt_table *unread; /* Opened for its columns. */
    uint64_t scans;
    bool is_stored;
} virtual_table;

typedef struct {
    sqlite3_vtab_cursor base;
    tt_table *table;
    size_t row;
    sqlite3_stmt *stored;
    int keys; /* Of `stored`. */
    sqlite3_int64 number;
    bool has_ended;
} cursor;

/* SQLite goes by the "INT" in a declaration, and hands the rest back with a query's columns. */
static const tt_column declarations[] = {
    {"TIMESTAMP INTEGER", TT_TYPE_TIME, TT_HINT_NONE},
    {"ADDRESS INTEGER", TT_TYPE_UINT, TT_HINT_ADDRESS},
    {"BYTES INTEGER", TT_TYPE_INT, TT_HINT_BYTES},
    {"NANOSECONDS INTEGER", TT_TYPE_INT, TT_HINT_DURATION},
    {"INTEGER", TT_TYPE_INT, TT_HINT_NONE},
    {"REAL", TT_TYPE_REAL, TT_HINT_NONE},
    {"TEXT", TT_TYPE_TEXT, TT_HINT_NONE},
};

static const char *declaration_of(const tt_column *column)
{
    tt_type type = column->type == TT_TYPE_UINT && column->hint != TT_HINT_ADDRESS ? TT_TYPE_INT : column->type;
    const tt_column *fits = declarations;
    while (fits->type != type || (fits->hint && fits->hint != column->hint))
        fits++;
    return fits->name;
}

tt_column tt_column_declared(const char *declaration)
{
    for (size_t i = 0; declaration && i < TT_COUNT(declarations); i++)
        if (strcmp(declaration, declarations[i].name) == 0)
            return declarations[i];
    return (tt_column){NULL, TT_TYPE_INT, TT_HINT_NONE};
}

static int open_table(const entry *e, tt_table **out)
{
    tt_database *d = e->database;
    tt_status status = tt_ask(d->trace, d->select, tt_question_named(e->about->name), out, &d->failure);
    return status == TT_OK ? SQLITE_OK : SQLITE_ERROR;
}

static void close_table(const entry *e, tt_table *table)
{
    if (table)
        tt_notes_copy(&e->database->notes, e->about->name, &table->notes);
    tt_table_close(table);
}

static int take_table(virtual_table *t, tt_table **out)
{
    *out = t->unread;
    t->unread = NULL;
    return *out ? SQLITE_OK : open_table(t->of, out);
}

/* A stored table's columns are c0, c1 and so on. */
static char *definition_of(const tt_table *table, const char *name, bool is_stored)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "CREATE TABLE %s", name);
    for (size_t i = 0; i < table->width; i++) {
        if (is_stored)
            sqlite3_str_appendf(text, "%sc%d ", i ? "," : "(", (int)i);
        else
            sqlite3_str_appendf(text, "%s\"%w\" ", i ? "," : "(", table->columns[i].name);
        sqlite3_str_appendall(text, declaration_of(&table->columns[i]));
    }
    sqlite3_str_appendall(text, ")");
    return sqlite3_str_finish(text);
}

static int disconnect_table(sqlite3_vtab *base)
{
    virtual_table *t = (virtual_table *)base;
    close_table(t->of, t->unread);
    free(t);
    return SQLITE_OK;
}

static int connect_table(sqlite3 *db, void *context, int count, const char *const *words, sqlite3_vtab **out,
                         char **message)
{
    (void)count, (void)words, (void)message;
    virtual_table *t = calloc(1, sizeof *t);
    if (!t)
        return SQLITE_NOMEM;
    int code = open_table(t->of = context, &t->unread);
    char *definition = code ? NULL : definition_of(t->unread, "x", false);
    code = code ? code : definition ? sqlite3_declare_vtab(db, definition) : SQLITE_NOMEM;
    sqlite3_free(definition);
    if (code)
        disconnect_table(&t->base);
    *out = code ? NULL : &t->base;
    return code;
}

/* The plan's number has a bit for each column that is looked up. SQLite still checks every row. */
static int plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    enum { MOST_COLUMNS = 31 };
    (void)base;
    int keys = 0;
    for (int column = 0; column < MOST_COLUMNS; column++)
        for (int i = 0; i < info->nConstraint && !(info->idxNum >> column & 1); i++) {
            const struct sqlite3_index_constraint *wish = &info->aConstraint[i];
            if (wish->iColumn == column && wish->usable && wish->op == SQLITE_INDEX_CONSTRAINT_EQ &&
                sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY") == 0) {
                info->aConstraintUsage[i].argvIndex = ++keys;
                info->idxNum |= 1 << column;
            }
        }
    info->estimatedRows = 1000000 >> TT_MIN(6 * keys, 18);
    info->estimatedCost = (double)info->estimatedRows;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out)
{
    (void)base;
    cursor *c = calloc(1, sizeof *c);
    *out = c ? &c->base : NULL;
    return c ? SQLITE_OK : SQLITE_NOMEM;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
    cursor *c = (cursor *)base;
    close_table(((virtual_table *)base->pVtab)->of, c->table);
    sqlite3_finalize(c->stored);
    free(c);
    return SQLITE_OK;
}

static int advance(sqlite3_vtab_cursor *base)
{
    cursor *c = (cursor *)base;
    c->number++;
    if (c->stored) {
        int code = sqlite3_step(c->stored);
        c->has_ended = code != SQLITE_ROW;
        c->number = c->has_ended ? 0 : sqlite3_column_int64(c->stored, 0);
        return code == SQLITE_ROW || code == SQLITE_DONE ? SQLITE_OK : code;
    }
    size_t rows = c->table->rows;
    if (++c->row < rows)
        return SQLITE_OK;
    c->row = 0;
    tt_status status = tt_table_next(c->table, &rows, &((virtual_table *)base->pVtab)->of->database->failure);
    c->has_ended = status != TT_OK || !rows;
    return status == TT_OK ? SQLITE_OK : SQLITE_ERROR;
}

static int bind_cell(sqlite3_stmt *insert, const tt_table *table, size_t column, size_t row)
{
    const tt_array *array = &table->arrays[column];
    tt_type type = table->columns[column].type;
    tt_str text = type == TT_TYPE_TEXT ? tt_array_text(array, row) : TT_STR("");
    int at = (int)column + 1;
    if (!tt_array_has(array, row))
        return sqlite3_bind_null(insert, at);
    if (type == TT_TYPE_TEXT)
        return sqlite3_bind_text(insert, at, text.at, (int)text.len, SQLITE_STATIC);
    return type == TT_TYPE_REAL ? sqlite3_bind_double(insert, at, ((const double *)array->values)[row])
                                : sqlite3_bind_int64(insert, at, ((const int64_t *)array->values)[row]);
}

/* Takes the text. */
static int prepare(sqlite3 *db, char *text, sqlite3_stmt **out)
{
    int code = !text ? SQLITE_NOMEM
               : out ? sqlite3_prepare_v2(db, text, -1, out, NULL)
                     : sqlite3_exec(db, text, NULL, NULL, NULL);
    sqlite3_free(text);
    return code;
}

static int copy_rows(tt_database *d, const char *name, tt_table *table)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT INTO %s VALUES(?", name);
    for (size_t i = 1; i < table->width; i++)
        sqlite3_str_appendall(text, ",?");
    sqlite3_str_appendall(text, ")");
    sqlite3_stmt *insert = NULL;
    int code = prepare(d->store, sqlite3_str_finish(text), &insert);
    for (size_t rows = 1; !code && rows;) {
        code = tt_table_next(table, &rows, &d->failure) == TT_OK ? SQLITE_OK : SQLITE_ERROR;
        for (size_t row = 0; !code && row < rows; row++) {
            for (size_t column = 0; !code && column < table->width; column++)
                code = bind_cell(insert, table, column, row);
            if (!code) {
                sqlite3_step(insert);
                code = sqlite3_reset(insert);
            }
        }
    }
    sqlite3_finalize(insert);
    return code;
}

static int store(virtual_table *t)
{
    tt_database *d = t->of->database;
    tt_table *table = NULL;
    int code = d->store ? SQLITE_OK : sqlite3_open("", &d->store);
    if (!code && sqlite3_get_autocommit(d->store))
        code = sqlite3_exec(d->store, "PRAGMA journal_mode=OFF; PRAGMA cache_size=-32768; BEGIN", NULL, NULL, NULL);
    if (!code)
        code = take_table(t, &table);
    if (!code)
        code = prepare(d->store, definition_of(table, t->of->about->name, true), NULL);
    if (!code)
        code = copy_rows(d, t->of->about->name, table);
    close_table(t->of, table);
    t->is_stored = !code;
    return code;
}

static int prepare_look_up(virtual_table *t, cursor *c, int keys)
{
    const char *name = t->of->about->name;
    sqlite3_str *index = sqlite3_str_new(NULL), *query = sqlite3_str_new(NULL);
    sqlite3_str_appendf(index, "CREATE INDEX IF NOT EXISTS %s_%d ON %s", name, keys, name);
    sqlite3_str_appendf(query, "SELECT rowid, * FROM %s WHERE 1", name);
    for (int column = 0, count = 0; keys >> column; column++)
        if (keys >> column & 1) {
            sqlite3_str_appendf(index, "%sc%d", count++ ? "," : "(", column);
            sqlite3_str_appendf(query, " AND c%d=?", column);
        }
    sqlite3_str_appendall(index, ")");
    if (!keys)
        sqlite3_str_reset(index), sqlite3_str_appendall(index, ";");
    sqlite3_finalize(c->stored);
    c->stored = NULL;
    c->keys = keys;
    int indexed = prepare(t->of->database->store, sqlite3_str_finish(index), NULL);
    int prepared = prepare(t->of->database->store, sqlite3_str_finish(query), &c->stored);
    return indexed ? indexed : prepared;
}

static int filter(sqlite3_vtab_cursor *base, int keys, const char *unused, int count, sqlite3_value **values)
{
    (void)unused;
    cursor *c = (cursor *)base;
    virtual_table *t = (virtual_table *)base->pVtab;
    close_table(t->of, c->table);
    c->table = NULL;
    c->row = 0;
    c->number = 0;
    int code = !t->scans++ ? take_table(t, &c->table) : t->is_stored ? SQLITE_OK : store(t);
    if (!code && !c->table)
        code = c->stored && c->keys == keys ? sqlite3_reset(c->stored) : prepare_look_up(t, c, keys);
    for (int i = 0; !code && c->stored && i < count; i++)
        code = sqlite3_bind_value(c->stored, i + 1, values[i]);
    return code ? code : advance(base);
}

static int has_ended(sqlite3_vtab_cursor *base)
{
    return ((cursor *)base)->has_ended;
}

static int give_cell(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    const cursor *c = (cursor *)base;
    if (c->stored) {
        sqlite3_result_value(result, sqlite3_column_value(c->stored, column + 1));
        return SQLITE_OK;
    }
    const tt_array *array = &c->table->arrays[column];
    tt_type type = c->table->columns[column].type;
    tt_str text = type == TT_TYPE_TEXT ? tt_array_text(array, c->row) : TT_STR("");
    if (!tt_array_has(array, c->row))
        sqlite3_result_null(result);
    else if (type == TT_TYPE_TEXT) /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's constant */
        sqlite3_result_text(result, text.at, (int)text.len, SQLITE_TRANSIENT);
    else if (type == TT_TYPE_REAL)
        sqlite3_result_double(result, ((const double *)array->values)[c->row]);
    else
        sqlite3_result_int64(result, ((const int64_t *)array->values)[c->row]);
    return SQLITE_OK;
}

static int give_number(sqlite3_vtab_cursor *base, sqlite3_int64 *out)
{
    *out = ((cursor *)base)->number;
    return SQLITE_OK;
}

tt_status tt_database_open(tt_database *d, tt_error *err)
{
    static const sqlite3_module module = {.xConnect = connect_table,
                                          .xBestIndex = plan,
                                          .xDisconnect = disconnect_table,
                                          .xOpen = open_cursor,
                                          .xClose = close_cursor,
                                          .xFilter = filter,
                                          .xNext = advance,
                                          .xEof = has_ended,
                                          .xColumn = give_cell,
                                          .xRowid = give_number};
    size_t count = 0;
    while (tt_catalog[count].name)
        count++;
    TT_NEED((d->entries = calloc(count + 1, sizeof *d->entries)) && sqlite3_open("", &d->db) == SQLITE_OK, err);
    for (size_t i = 0; i < count; i++) {
        if (tt_catalog[i].not_in_sql)
            continue;
        d->entries[i] = (entry){d, &tt_catalog[i]};
        TT_NEED(sqlite3_create_module(d->db, tt_catalog[i].name, &module, &d->entries[i]) == SQLITE_OK, err);
    }
    return TT_OK;
}

void tt_database_close(tt_database *d)
{
    sqlite3_close(d->db);
    sqlite3_close(d->store);
    free(d->entries);
}
