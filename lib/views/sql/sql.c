/* Runs a query. SQLite's values have types and its columns have none, so the rows are set aside until all are seen. */
#include <inttypes.h>
#include <stdio.h>
#include <tracetool/sql.h>
#include <tracetool/suggest.h>

#include "base/bytes.h"
#include "model/analysis.h"
#include "util/number.h"
#include "util/text.h"
#include "util/utf8.h"
#include "views/catalog.h"
#include "views/sql/virtual.h"

enum { MOST_ROW_BYTES = 64 << 20 };

typedef struct {
    tt_sorter *rows;
    tt_cursor *cursor;
    TT_VEC(tt_column) columns;
    tt_interner names;
    tt_buf row, text;
} answer;

static tt_status explain(const tt_database *d, tt_error *err)
{
    static const char unknown[] = "no such table: ";
    if (d->failure.status != TT_OK)
        return tt_fail(err, d->failure.status, "%s", d->failure.message);
    const char *message = sqlite3_errmsg(d->db), *nearest = NULL;
    int code = sqlite3_errcode(d->db);
    if (code == SQLITE_NOMEM || code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        return tt_fail(err, code == SQLITE_NOMEM ? TT_NO_MEMORY : TT_SYSTEM,
                       "SQLite: %s; TMPDIR says where its files go", message);
    if (strncmp(message, unknown, strlen(unknown)) != 0)
        return tt_fail(err, TT_BAD_ARGUMENT, "the query: %s", message);
    tt_buf all = {0};
    for (const tt_catalog_entry *table = tt_catalog; table->name; table++) {
        if (table->not_in_sql)
            continue;
        nearest = tt_suggest(message + strlen(unknown), table->name, nearest);
        tt_buf_printf(&all, "%s%s", all.len ? ", " : "", table->name);
    }
    tt_word_error(err, TT_BAD_ARGUMENT, NULL, "the query: %s; %s%s%s", message,
                  nearest ? "did you mean " : "the tables are ", nearest ? nearest : tt_buf_view(&all).at,
                  nearest ? "?" : "");
    free(all.at);
    return TT_BAD_ARGUMENT;
}

/* Formats need names that differ, so a second `name` is `name_2`. */
static bool add_column(answer *a, sqlite3_stmt *statement, int index)
{
    tt_column column = tt_column_declared(sqlite3_column_decltype(statement, index));
    const char *name = sqlite3_column_name(statement, index);
    a->text.len = 0;
    tt_utf8_repair(&a->text, tt_cstr(name ? name : ""));
    if (!column.hint && a->text.len > 3 && tt_str_ends(tt_buf_view(&a->text), TT_STR("_ns")))
        column.hint = TT_HINT_DURATION;
    for (size_t len = a->text.len, copy = 2;
         !a->text.failed && tt_intern_find(&a->names, tt_buf_view(&a->text)) != TT_NONE; copy++) {
        a->text.len = len;
        tt_buf_printf(&a->text, "_%zu", copy);
    }
    return !a->text.failed && tt_intern(&a->names, tt_buf_view(&a->text)) != TT_NONE && TT_PUSH(a->columns, column);
}

static void add_value(answer *a, sqlite3_stmt *statement, int index)
{
    tt_column *column = &a->columns.at[index];
    int type = sqlite3_column_type(statement, index);
    tt_buf_byte(&a->row, (unsigned)type);
    if (type == SQLITE_INTEGER) {
        tt_buf_add(&a->row, &(int64_t){sqlite3_column_int64(statement, index)}, sizeof(int64_t));
    } else if (type == SQLITE_FLOAT) {
        tt_buf_add(&a->row, &(double){sqlite3_column_double(statement, index)}, sizeof(double));
        column->type = column->type == TT_TYPE_TEXT ? TT_TYPE_TEXT : TT_TYPE_REAL;
    } else if (type != SQLITE_NULL) {
        tt_str bytes = {sqlite3_column_blob(statement, index), 0};
        bytes.len = (size_t)sqlite3_column_bytes(statement, index);
        a->text.len = 0;
        for (size_t i = 0; type == SQLITE_BLOB && i < bytes.len; i++)
            tt_buf_printf(&a->text, "%02x", (unsigned char)bytes.at[i]);
        if (type == SQLITE_TEXT && bytes.len)
            tt_utf8_repair(&a->text, bytes);
        tt_buf_varint(&a->row, a->text.len);
        tt_buf_str(&a->row, tt_buf_view(&a->text));
        *column = (tt_column){NULL, TT_TYPE_TEXT, TT_HINT_NONE};
    }
}

static tt_status run_statement(answer *a, tt_database *d, sqlite3_stmt *statement, bool is_last, tt_error *err)
{
    int width = is_last ? sqlite3_column_count(statement) : 0, code;
    for (int i = 0; i < width; i++)
        TT_NEED(add_column(a, statement, i), err);
    for (int64_t row = 0; (code = sqlite3_step(statement)) == SQLITE_ROW; row++) {
        a->row.len = 0;
        for (int i = 0; i < width; i++)
            add_value(a, statement, i);
        TT_NEED(!a->row.failed && !a->text.failed, err);
        if (a->row.len > MOST_ROW_BYTES)
            return tt_fail(err, TT_BAD_ARGUMENT, "the query: a row has over %d MiB", MOST_ROW_BYTES >> 20);
        if (width)
            TT_TRY(tt_sorter_add(a->rows, row, a->row.at, a->row.len, err));
    }
    return code == SQLITE_DONE ? TT_OK : explain(d, err);
}

static bool has_statement(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n\f;");
        const char *closer = strncmp(text, "--", 2) == 0 ? "\n" : strncmp(text, "/*", 2) == 0 ? "*/" : NULL;
        const char *end = closer ? strstr(text + 2, closer) : NULL;
        if (!end)
            return !closer && *text;
        text = end + strlen(closer);
    }
}

static tt_status run_query(answer *a, tt_database *d, const char *query, tt_error *err)
{
    TT_TRY(tt_select_check(d->select, err));
    TT_NEED(a->rows = tt_sorter_new(&d->trace->sort_memory, NULL, NULL), err);
    TT_TRY(tt_database_open(d, err));
    while (query && has_statement(query)) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(d->db, query, -1, &statement, &query) != SQLITE_OK)
            return explain(d, err);
        tt_status status = statement ? run_statement(a, d, statement, !has_statement(query), err) : TT_OK;
        sqlite3_finalize(statement);
        TT_TRY(status);
    }
    if (!a->columns.len)
        return tt_fail(err, TT_BAD_ARGUMENT, "the query gives no table; end it with a SELECT");
    for (uint32_t i = 0; i < a->columns.len; i++)
        a->columns.at[i].name = tt_intern_get(&a->names, i).at;
    return tt_sorter_read(a->rows, &a->cursor, err);
}

static void put_value(tt_table *table, tt_type wanted, tt_bytes *in)
{
    unsigned type = tt_read_byte(in);
    tt_bytes bytes = tt_read_bytes(in, type == SQLITE_NULL    ? 0
                                       : type <= SQLITE_FLOAT ? sizeof(int64_t)
                                                              : tt_read_varint(in));
    tt_str text = tt_str_between((const char *)bytes.at, (const char *)bytes.end);
    int64_t integer = type <= SQLITE_FLOAT ? (int64_t)tt_load64(bytes.at) : 0;
    double real = (double)integer;
    if (type == SQLITE_FLOAT)
        memcpy(&real, &integer, sizeof real);
    char number[TT_NUMBER_ROOM];
    if (wanted == TT_TYPE_TEXT && type <= SQLITE_FLOAT)
        text = tt_str_between(number, type == SQLITE_FLOAT
                                          ? tt_format_real(number, real)
                                          : number + snprintf(number, sizeof number, "%" PRId64, integer));
    if (wanted == TT_TYPE_TEXT)
        tt_put_text(table, text);
    else if (wanted == TT_TYPE_REAL && type != SQLITE_NULL)
        tt_put_real(table, real);
    else
        tt_put_int_if(table, type != SQLITE_NULL, integer);
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    answer *a = state;
    for (const tt_record *record; !tt_table_full(table); tt_row_end(table)) {
        TT_TRY(tt_cursor_next(a->cursor, &record, err));
        if (!record)
            break;
        const uint8_t *payload = tt_record_payload(record);
        tt_bytes in = {payload, payload + record->size, false};
        for (size_t i = 0; i < table->width; i++)
            put_value(table, table->columns[i].type, &in);
    }
    if (!table->total && !table->rows)
        tt_note_no_rows(&table->notes, TT_NOTE_REMARK, "the query selects none");
    return TT_OK;
}

static void release(void *state)
{
    answer *a = state;
    tt_cursor_close(a->cursor);
    tt_sorter_free(a->rows);
    tt_interner_free(&a->names);
    free(a->columns.at);
    free(a->row.at);
    free(a->text.at);
    free(a);
}

tt_status tt_sql(tt_trace *trace, const tt_select *select, const char *query, tt_table **out, tt_error *err)
{
    *out = NULL;
    answer *a = calloc(1, sizeof *a);
    TT_NEED(a, err);
    tt_database database = {.trace = trace, .select = select};
    tt_status status = run_query(a, &database, query, err);
    tt_database_close(&database);
    tt_query carrier = {.trace = trace, .notes = database.notes};
    status =
        tt_query_table(&carrier, status, a->columns.at, a->columns.len, (tt_row_source){fill, release, a}, out, err);
    tt_notes_free(&carrier.notes);
    return status;
}
