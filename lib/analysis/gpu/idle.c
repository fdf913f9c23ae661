/* Why each stream was idle. A gap is blamed on what held back the work that ends it. */
#include "analysis/gpu/work.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),  TT_TEXT_COLUMN("device"),     TT_TEXT_COLUMN("stream"),       TT_NS_COLUMN("span_ns"),
    TT_NS_COLUMN("idle_ns"), TT_NS_COLUMN("host_wait_ns"), TT_NS_COLUMN("kernel_wait_ns"), TT_NS_COLUMN("other_ns"),
};

typedef struct {
    tt_gpu_row key;
    tt_gpu_union busy;
    int64_t host_wait, kernel_wait, other;
    uint32_t stretch;
} stream_row;

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    stream_row *row = tt_gpu_find_row(state, work->session, work->device, work->stream);
    TT_NEED(row, err);
    int64_t gap = tt_gpu_gap(&row->busy, &row->stretch, work);
    if (work->launch && work->call_start > row->busy.end)
        row->host_wait += gap;
    else if (gap < TT_GPU_SHORT_GAP_NS)
        row->kernel_wait += gap;
    else
        row->other += gap;
    tt_gpu_cover(&row->busy, work->start, work->end);
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    if (!tt_trace_has(a->query.trace, TT_EV_CALL))
        tt_note(&a->query.notes, TT_NOTE_CANNOT_TELL,
                "the trace has no launch calls, so no gap can be put down to the host");
    return tt_gpu_each_work(a, TT_GPU_BY_START, see, &a->rows, err);
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const stream_row *row = state;
    int64_t idle = row->host_wait + row->kernel_wait + row->other;
    tt_put_string(table, &a->query, row->key.name);
    tt_put_string(table, &a->query, row->key.part);
    tt_put_int(table, row->busy.length + idle);
    tt_put_int(table, idle);
    tt_put_int(table, row->host_wait);
    tt_put_int(table, row->kernel_wait);
    tt_put_int(table, row->other);
}

const tt_gpu_view tt_gpu_idle_view = {.columns = columns,
                                      .width = TT_COUNT(columns),
                                      .row_size = sizeof(stream_row),
                                      .things = "finished device work",
                                      .part_is_text = true,
                                      .compute = compute,
                                      .put = put};
