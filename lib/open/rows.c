/* Partial results that are finished rows, each of one session. */
#include "core/rows.h"
#include "model/analysis.h"
#include "model/partial.h"

typedef struct {
    TT_VEC(tt_column) columns;
    tt_interner names;
    tt_sorter *sorter;
    tt_buf row;
} rows;

static int64_t number_in(const tt_table *table, size_t column, size_t row)
{
    return tt_cell_has(table, column, row) ? tt_cell_int(table, column, row) : INT64_MAX;
}

static void write_rows(const tt_table *table, size_t count, tt_buf *out)
{
    size_t time = 0, length = tt_column_named(table, TT_STR("duration_ns")),
           usual = tt_column_named(table, TT_STR("median_ns"));
    while (time < table->width && table->columns[time].type != TT_TYPE_TIME)
        time++;
    if (tt_column_named(table, TT_STR("start")) == time)
        time = table->width;
    for (size_t row = 0; row < count; row++) {
        /* One trace gives events in order of time, `outliers` the slowest first, and the rest session by session. */
        tt_part_int(out, time < table->width ? number_in(table, time, row)
                         : length < table->width && usual < table->width
                             ? number_in(table, usual, row) - number_in(table, length, row)
                             : 0);
        for (size_t i = 0; i < table->width; i++) {
            bool has = tt_cell_has(table, i, row);
            tt_buf_byte(out, has);
            if (has && table->columns[i].type == TT_TYPE_TEXT)
                tt_part_text(out, tt_cell_text(table, i, row));
            else if (has)
                tt_part_int(out, number_in(table, i, row));
        }
    }
}

tt_status tt_partial_rows(tt_table *table, const tt_select *select, tt_partial *partial, tt_error *err)
{
    if (tt_column_named(table, TT_STR("sess")) == table->width)
        return tt_fail(err, TT_BAD_ARGUMENT,
                       "this table adds up over sessions, and its totals do not merge; try --per-sess, or read the "
                       "files in one place");
    TT_TRY(tt_partial_begin(partial, TT_PART_ROWS, select, err));
    tt_buf_varint(&partial->body, table->width);
    for (const tt_column *column = table->columns; column < table->columns + table->width; column++) {
        tt_part_text(&partial->body, tt_cstr(column->name));
        tt_buf_byte(&partial->body, column->type);
        tt_buf_byte(&partial->body, column->hint);
    }
    for (size_t count = 1; count; write_rows(table, count, &partial->body))
        TT_TRY(tt_table_next(table, &count, err));
    tt_partial_note(partial, &table->notes);
    return TT_OK;
}

static tt_status read_columns(rows *r, tt_bytes *in, tt_error *err)
{
    bool is_first = !r->columns.len;
    uint64_t width = tt_read_varint(in);
    for (uint32_t i = 0; i < width && !in->failed; i++) {
        uint32_t name = tt_intern(&r->names, tt_read_text(in));
        tt_column column = {.type = tt_read_byte(in)};
        column.hint = tt_read_byte(in);
        in->failed |= column.type > TT_TYPE_TIME;
        TT_NEED(name != TT_NONE && (!is_first || TT_PUSH(r->columns, column)), err);
        if (name != i || (!is_first && (width != r->columns.len || column.type != r->columns.at[i].type)))
            return tt_fail(err, TT_BAD_ARGUMENT, "the files give different columns, so read them in one place");
    }
    for (uint32_t i = 0; i < r->columns.len; i++)
        r->columns.at[i].name = tt_intern_get(&r->names, i).at;
    in->failed |= !width;
    return TT_OK;
}

static tt_status add(tt_trace *merged, void *state, tt_bytes *in, tt_error *err)
{
    rows *r = state;
    TT_NEED(r->sorter || (r->sorter = tt_sorter_new(&merged->sort_memory, NULL, NULL)), err);
    TT_TRY(read_columns(r, in, err));
    uint32_t sess = tt_intern_find(&r->names, TT_STR("sess"));
    while (!in->failed && in->at < in->end) {
        int64_t key = tt_read_int(in);
        r->row.len = 0;
        for (size_t i = 0; i < r->columns.len; i++) {
            bool has = tt_read_byte(in);
            tt_buf_byte(&r->row, has);
            if (has && i == sess)
                tt_part_text(&r->row, tt_trace_string(merged, tt_merged_session(merged, tt_read_text(in))));
            else if (has && r->columns.at[i].type == TT_TYPE_TEXT)
                tt_part_text(&r->row, tt_read_text(in));
            else if (has)
                tt_part_int(&r->row, tt_read_int(in));
        }
        TT_NEED(!r->row.failed, err);
        TT_TRY(tt_sorter_add(r->sorter, key, r->row.at, r->row.len, err));
    }
    return TT_OK;
}

static void release(void *state)
{
    rows *r = state;
    tt_sorter_free(r->sorter);
    tt_interner_free(&r->names);
    free(r->columns.at);
    free(r->row.at);
}

const tt_part_merger tt_rows_merger = {sizeof(rows), add, release};

static tt_status fill(void *cursor, tt_table *table, tt_error *err)
{
    for (const tt_record *record; !tt_table_full(table); tt_row_end(table)) {
        TT_TRY(tt_cursor_next(cursor, &record, err));
        if (!record)
            break;
        const uint8_t *payload = tt_record_payload(record);
        tt_bytes in = {payload, payload + record->size, false};
        for (size_t i = 0; i < table->width; i++) {
            bool has = tt_read_byte(&in);
            if (table->columns[i].type == TT_TYPE_TEXT)
                tt_put_text(table, has ? tt_read_text(&in) : TT_STR(""));
            else
                tt_put_int_if(table, has, has ? tt_read_int(&in) : 0);
        }
    }
    if (!table->total && !table->rows)
        tt_note_no_rows(&table->notes, TT_NOTE_REMARK, "no file has any; the command on one of them says why");
    return TT_OK;
}

static void close_cursor(void *cursor)
{
    tt_cursor_close(cursor);
}

bool tt_merged_has_rows(const tt_trace *trace)
{
    return trace->merged && trace->merged->kind == TT_PART_ROWS;
}

tt_status tt_merged_rows(tt_trace *merged, tt_table **out, tt_error *err)
{
    void *state;
    tt_cursor *cursor;
    *out = NULL;
    TT_TRY(tt_merged_state(merged, TT_PART_ROWS, &state, err));
    const rows *r = state;
    TT_TRY(tt_sorter_read(r->sorter, &cursor, err));
    return tt_query_table(&(tt_query){.trace = merged}, TT_OK, r->columns.at, r->columns.len,
                          (tt_row_source){fill, close_cursor, cursor}, out, err);
}
