/* Kernels, copies and fills by total time. */
#include "analysis/gpu/work.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),        TT_TEXT_COLUMN("name"),   TT_TEXT_COLUMN("kind"), TT_REAL_COLUMN("percent"),
    TT_REAL_COLUMN("cum_percent"), TT_NS_COLUMN("total_ns"), TT_INT_COLUMN("calls"), TT_NS_COLUMN("per_call_ns"),
    TT_NS_COLUMN("min_ns"),        TT_NS_COLUMN("max_ns"),
};

typedef struct {
    tt_gpu_row key;
    int64_t calls, least, most;
} kernel_row;

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    kernel_row *row = tt_gpu_named_row(state, work->session, work->site, work->class);
    TT_NEED(row, err);
    tt_gpu_answer *a = state;
    if (!row->calls && a->query.display.short_kernels)
        tt_brief_names_add(&a->kernels, tt_trace_string(a->query.trace, row->key.name));
    int64_t length = work->end - work->start;
    tt_gpu_add(&row->key.total, length);
    row->least = row->calls ? TT_MIN(row->least, length) : length;
    row->most = TT_MAX(row->most, length);
    row->calls++;
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    return tt_gpu_each_work(a, TT_GPU_ANY_ORDER, see, a, err);
}

static void put_name(tt_gpu_answer *a, tt_table *table, uint32_t name)
{
    tt_query *q = &a->query;
    if (!q->display.short_kernels) {
        tt_put_string(table, q, name);
        return;
    }
    q->op.len = 0;
    tt_add_distinct_name(&q->op, &a->kernels, tt_trace_string(q->trace, name));
    table->next->text.failed |= q->op.failed;
    tt_put_text(table, tt_buf_view(&q->op));
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const kernel_row *row = state;
    put_name(a, table, row->key.name);
    tt_put_text(table, tt_gpu_class_name(row->key.part));
    tt_gpu_put_shares(a, table, &row->key);
    tt_put_int(table, row->key.total);
    tt_put_int(table, row->calls);
    tt_put_int(table, row->key.total / row->calls);
    tt_put_int(table, row->least);
    tt_put_int(table, row->most);
}

const tt_gpu_view tt_gpu_kernels_view = {.columns = columns,
                                         .width = TT_COUNT(columns),
                                         .row_size = sizeof(kernel_row),
                                         .things = "finished device work",
                                         .adds_sessions = true,
                                         .compute = compute,
                                         .put = put};
