/* What launches cost the host, and how long their work then waited. */
#include "analysis/gpu/work.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),       TT_TEXT_COLUMN("name"),
    TT_TEXT_COLUMN("call"),       TT_INT_COLUMN("launches"),
    TT_NS_COLUMN("call_ns"),      TT_NS_COLUMN("gpu_ns"),
    TT_NS_COLUMN("delay_ns"),     TT_NS_COLUMN("mean_delay_ns"),
    TT_NS_COLUMN("max_delay_ns"), TT_INT_COLUMN("shorter_than_call"),
};

typedef struct {
    tt_gpu_row key; /* Its total is the delay. */
    int64_t launches, in_calls, on_device, longest_delay, shorter;
} launch_row;

typedef struct {
    tt_gpu_answer *answer;
    tt_gpu_work first; /* Of the current launch, since a graph's has many. */
    int64_t on_device;
    uint64_t unlaunched;
} delays;

static bool finish_launch(const delays *d)
{
    const tt_gpu_work *work = &d->first;
    if (!work->launch)
        return true;
    launch_row *row =
        tt_gpu_named_row(d->answer, work->session, work->site, tt_gpu_named(d->answer, work->call_site)->name);
    if (!row)
        return false;
    int64_t delay = TT_MAX(work->start - work->call_end, 0), in_call = work->call_end - work->call_start;
    row->launches++;
    tt_gpu_add(&row->key.total, delay);
    tt_gpu_add(&row->in_calls, in_call);
    tt_gpu_add(&row->on_device, d->on_device);
    row->longest_delay = TT_MAX(row->longest_delay, delay);
    row->shorter += d->on_device < in_call;
    return true;
}

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    delays *d = state;
    if (!work->launch) {
        d->unlaunched++;
        return TT_OK;
    }
    if (work->launch != d->first.launch) {
        TT_NEED(finish_launch(d), err);
        d->on_device = 0;
        d->first = *work;
    } else if (work->start < d->first.start) {
        d->first = *work;
    }
    tt_gpu_add(&d->on_device, work->end - work->start);
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    delays d = {.answer = a};
    TT_TRY(tt_gpu_each_work(a, TT_GPU_BY_LAUNCH, see, &d, err));
    TT_NEED(finish_launch(&d), err);
    tt_gpu_note_unlaunched(a, d.unlaunched);
    return TT_OK;
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const launch_row *row = state;
    tt_put_string(table, &a->query, row->key.name);
    tt_put_string(table, &a->query, row->key.part);
    tt_put_int(table, row->launches);
    tt_put_int(table, row->in_calls);
    tt_put_int(table, row->on_device);
    tt_put_int(table, row->key.total);
    tt_put_int(table, row->key.total / row->launches);
    tt_put_int(table, row->longest_delay);
    tt_put_int(table, row->shorter);
}

const tt_gpu_view tt_gpu_launches_view = {.columns = columns,
                                          .width = TT_COUNT(columns),
                                          .row_size = sizeof(launch_row),
                                          .things = "launches of device work",
                                          .adds_sessions = true,
                                          .part_is_text = true,
                                          .compute = compute,
                                          .put = put};
