/* Each row becomes one of the sorter's records: a field for each key, a field for each shown column, then their text.
 */
#include "output/sort.h"

#include <math.h>

#define TOP_BIT (UINT64_C(1) << 63)

/* Where only the top is wanted, the rows that cannot make it are thrown out whenever they are this many times those
 * that can. */
enum { PRUNE_FACTOR = 8, PRUNE_FLOOR = 1024 };

typedef union {
    int64_t number; /* For a key, its rank. */
    struct {
        uint32_t offset, len;
    } text;
} field;

struct tt_sorted {
    const tt_shape *shape;
    size_t fields;
    tt_sorter *sorter;
    tt_cursor *cursor;
    uint64_t held;
    int64_t cutoff; /* A row with a greater first rank is not among the top. */
    tt_buf record;
};

static const tt_pick *pick_of(const tt_shape *shape, size_t i)
{
    return i < shape->keys.len ? &shape->keys.at[i] : &shape->shown.at[i - shape->keys.len];
}

static bool is_text(const tt_shape *shape, size_t i)
{
    return shape->table->columns[pick_of(shape, i)->column].type == TT_TYPE_TEXT;
}

/* After the fields comes a byte for each, which says whether it has a value. */
static bool has_value(const tt_sorted *sorted, const field *record, size_t i)
{
    return ((const char *)(record + sorted->fields))[i];
}

static tt_str text_of(const field *record, size_t i)
{
    return (tt_str){(const char *)record + record[i].text.offset, record[i].text.len};
}

/* Gives an integer that orders as the cell does; for text, as its first eight bytes do. False, with the last rank, for
 * a missing value or NaN. */
static bool rank_of(const tt_table *table, const tt_pick *key, size_t row, int64_t *rank)
{
    const tt_array *array = &table->arrays[key->column];
    tt_type type = table->columns[key->column].type;
    uint64_t bits = 0;
    *rank = INT64_MAX;
    if (!tt_array_has(array, row))
        return false;
    if (type == TT_TYPE_TEXT) {
        tt_str text = tt_array_text(array, row);
        for (size_t i = 0; i < sizeof bits; i++)
            bits = bits << 8 | (i < text.len ? (unsigned char)text.at[i] : 0);
    } else if (type == TT_TYPE_REAL) {
        double value = ((const double *)array->values)[row] + 0.0; /* The sum makes -0 into 0. */
        if (isnan(value))
            return false;
        memcpy(&bits, &value, sizeof bits);
        bits = bits & TOP_BIT ? ~bits : bits | TOP_BIT;
    } else {
        bits = ((const uint64_t *)array->values)[row] ^ (type == TT_TYPE_UINT ? 0 : TOP_BIT);
    }
    *rank = (int64_t)((key->descending ? ~bits : bits) ^ TOP_BIT);
    return true;
}

static int compare_records(const void *context, const void *left, const void *right)
{
    const tt_sorted *sorted = context;
    const tt_shape *shape = sorted->shape;
    const field *a = left, *b = right;
    int order = 0;
    for (size_t i = 0; i < shape->keys.len && !order; i++) {
        order = has_value(sorted, b, i) - has_value(sorted, a, i);
        if (!order && !is_text(shape, i))
            order = TT_ORDER(a[i].number, b[i].number);
        else if (!order)
            order = shape->keys.at[i].descending ? tt_str_compare(text_of(b, i), text_of(a, i))
                                                 : tt_str_compare(text_of(a, i), text_of(b, i));
    }
    return order;
}

/* `record` has room for any row of the batch. Returns the size. */
static size_t encode(const tt_sorted *sorted, size_t row, field *record)
{
    const tt_shape *shape = sorted->shape;
    char *present = (char *)(record + sorted->fields), *end = present + sorted->fields;
    for (size_t i = 0; i < sorted->fields; i++) {
        const tt_pick *pick = pick_of(shape, i);
        const tt_array *array = &shape->table->arrays[pick->column];
        present[i] = (char)tt_array_has(array, row);
        if (is_text(shape, i)) {
            tt_str text = tt_array_text(array, row);
            record[i] = (field){.text = {(uint32_t)(end - (char *)record), (uint32_t)text.len}};
            end = mempcpy(end, text.at, text.len);
        } else if (i < shape->keys.len) {
            present[i] = (char)rank_of(shape->table, pick, row, &record[i].number);
        } else {
            record[i].number = ((const int64_t *)array->values)[row];
        }
    }
    return (size_t)(end - (char *)record);
}

static tt_status start_sorter(tt_sorted *sorted, tt_error *err)
{
    sorted->held = 0;
    sorted->sorter = tt_sorter_new(sorted->shape->table->env.sort_memory, compare_records, sorted);
    return sorted->sorter ? TT_OK : tt_no_memory(err);
}

static tt_status take_top(tt_sorted *sorted, tt_cursor *from, tt_error *err)
{
    TT_TRY(start_sorter(sorted, err));
    for (const tt_record *record; sorted->held < sorted->shape->top; sorted->held++) {
        TT_TRY(tt_cursor_next(from, &record, err));
        TT_TRY(tt_sorter_add(sorted->sorter, record->key, tt_record_payload(record), record->size, err));
        sorted->cutoff = record->key;
    }
    return TT_OK;
}

static tt_status prune(tt_sorted *sorted, tt_error *err)
{
    tt_sorter *all = sorted->sorter;
    tt_cursor *cursor;
    TT_TRY(tt_sorter_read(all, &cursor, err));
    tt_status status = take_top(sorted, cursor, err);
    tt_cursor_close(cursor);
    tt_sorter_free(all);
    return status;
}

static tt_status add_batch(tt_sorted *sorted, tt_error *err)
{
    const tt_shape *shape = sorted->shape;
    /* A column is in a record at most twice: as a key, and shown. */
    void *record = tt_buf_room(&sorted->record, sorted->fields * (sizeof(field) + 1) + 2 * shape->table->text_bytes);
    TT_NEED(record, err);
    for (size_t row = 0; row < shape->table->rows; row++) {
        int64_t rank;
        rank_of(shape->table, &shape->keys.at[0], row, &rank);
        if (rank > sorted->cutoff)
            continue;
        TT_TRY(tt_sorter_add(sorted->sorter, rank, record, encode(sorted, row, record), err));
        sorted->held++;
    }
    return sorted->held >= PRUNE_FLOOR && sorted->held / PRUNE_FACTOR >= shape->top ? prune(sorted, err) : TT_OK;
}

tt_status tt_sorted_new(const tt_shape *shape, tt_sorted **out, tt_error *err)
{
    tt_sorted *sorted = *out = malloc(sizeof *sorted);
    TT_NEED(sorted, err);
    *sorted = (tt_sorted){.shape = shape, .fields = shape->keys.len + shape->shown.len, .cutoff = INT64_MAX};
    TT_TRY(start_sorter(sorted, err));
    for (size_t rows;;) {
        TT_TRY(tt_table_next(shape->table, &rows, err));
        if (!rows)
            return tt_sorter_read(sorted->sorter, &sorted->cursor, err);
        TT_TRY(add_batch(sorted, err));
    }
}

tt_status tt_sorted_fill(tt_sorted *sorted, tt_table *view, size_t rows, tt_error *err)
{
    while (sorted->cursor && view->rows < rows && !tt_table_full(view)) {
        const tt_record *next;
        TT_TRY(tt_cursor_next(sorted->cursor, &next, err));
        if (!next) {
            tt_cursor_close(sorted->cursor);
            sorted->cursor = NULL;
            break;
        }
        const field *record = tt_record_payload(next);
        for (size_t i = sorted->shape->keys.len; i < sorted->fields; i++) {
            if (is_text(sorted->shape, i))
                tt_put_text(view, text_of(record, i));
            else
                tt_put_int_if(view, has_value(sorted, record, i), record[i].number);
        }
        tt_row_end(view);
    }
    return TT_OK;
}

void tt_sorted_free(tt_sorted *sorted)
{
    if (!sorted)
        return;
    tt_cursor_close(sorted->cursor);
    tt_sorter_free(sorted->sorter);
    free(sorted->record.at);
    free(sorted);
}
