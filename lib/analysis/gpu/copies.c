/* The bandwidth of each kind of copy and fill. */
#include "analysis/gpu/work.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),   TT_TEXT_COLUMN("name"),       TT_NS_COLUMN("total_ns"),   TT_INT_COLUMN("calls"),
    TT_BYTES_COLUMN("bytes"), TT_BYTES_COLUMN("max_bytes"), TT_REAL_COLUMN("gb_per_s"),
};

typedef struct {
    tt_gpu_row key;
    int64_t calls;
    int64_t sized_calls, sized_time, bytes, most_bytes; /* Of the copies whose size is known. */
} copy_row;

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    if (work->class != TT_GPU_MEMORY)
        return TT_OK;
    copy_row *row = tt_gpu_named_row(state, work->session, work->site, 0);
    TT_NEED(row, err);
    row->calls++;
    tt_gpu_add(&row->key.total, work->end - work->start);
    int64_t bytes = tt_figures_of(((tt_gpu_answer *)state)->query.trace, work->site)->copy_bytes;
    if (bytes >= 0) {
        row->sized_calls++;
        tt_gpu_add(&row->sized_time, work->end - work->start);
        tt_gpu_add(&row->bytes, bytes);
        row->most_bytes = TT_MAX(row->most_bytes, bytes);
    }
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    return tt_gpu_each_work(a, TT_GPU_ANY_ORDER, see, a, err);
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const copy_row *row = state;
    if (row->sized_calls < row->calls)
        tt_note(&table->notes, TT_NOTE_LEFT_OUT,
                "the trace gives no size for some copies or fills; bytes and gb_per_s leave those out");
    tt_put_string(table, &a->query, row->key.name);
    tt_put_int(table, row->key.total);
    tt_put_int(table, row->calls);
    tt_put_int_if(table, row->sized_calls, row->bytes);
    tt_put_int_if(table, row->sized_calls, row->most_bytes);
    tt_gpu_put_ratio(table, (double)row->bytes, (double)row->sized_time, 4);
}

const tt_gpu_view tt_gpu_copies_view = {.columns = columns,
                                        .width = TT_COUNT(columns),
                                        .row_size = sizeof(copy_row),
                                        .things = "copies or fills",
                                        .adds_sessions = true,
                                        .compute = compute,
                                        .put = put};
