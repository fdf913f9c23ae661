#include "analysis/gpu/rows.h"

void *tt_gpu_find_row(tt_gpu_rows *rows, uint32_t session, uint32_t name, uint32_t part)
{
    uint64_t key = (uint64_t)name << 32 | part;
    uint32_t index = tt_map_get(&rows->index, key, session);
    if (index != TT_NONE)
        return tt_gpu_row_at(rows, index);
    if (!TT_EXTEND(rows->bytes, (rows->count + 1) * rows->size) ||
        !tt_map_put(&rows->index, key, session, (uint32_t)rows->count))
        return NULL;
    tt_gpu_row *row = tt_gpu_row_at(rows, rows->count++);
    *row = (tt_gpu_row){session, name, part, 0};
    return row;
}

typedef struct {
    const tt_trace *trace;
    bool part_is_text;
} ordering;

/* Shorter first, so that stream 7 comes before stream 20. */
static int compare_names(const tt_trace *trace, uint32_t a, uint32_t b)
{
    tt_str x = tt_trace_string(trace, a), y = tt_trace_string(trace, b);
    return x.len != y.len ? TT_ORDER(x.len, y.len) : tt_str_compare(x, y);
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const ordering *by = context;
    const tt_gpu_row *x = a, *y = b;
    if (x->session != y->session)
        return TT_ORDER(x->session, y->session);
    if (x->total != y->total)
        return TT_ORDER(y->total, x->total);
    if (x->name != y->name)
        return compare_names(by->trace, x->name, y->name);
    return by->part_is_text ? compare_names(by->trace, x->part, y->part) : TT_ORDER(x->part, y->part);
}

void tt_gpu_sort_rows(tt_gpu_rows *rows, const tt_trace *trace, bool part_is_text)
{
    if (rows->count)
        qsort_r(rows->bytes.at, rows->count, rows->size, compare_rows, &(ordering){trace, part_is_text});
    tt_map_free(&rows->index);
}

void tt_gpu_rows_free(tt_gpu_rows *rows)
{
    free(rows->bytes.at);
    tt_map_free(&rows->index);
}
