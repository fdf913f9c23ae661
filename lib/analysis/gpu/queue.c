/* How much work was waiting on each stream: from the start of its launch call until it started itself. */
#include "analysis/gpu/work.h"
#include "util/sorter_records.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),     TT_TEXT_COLUMN("device"), TT_TEXT_COLUMN("stream"),     TT_INT_COLUMN("queued"),
    TT_INT_COLUMN("max_queue"), TT_TIME_COLUMN("max_at"), TT_REAL_COLUMN("mean_queue"), TT_NS_COLUMN("empty_ns"),
};

typedef struct {
    tt_gpu_row key;
    int64_t queued, length, longest, longest_at;
    int64_t changed_at, span, empty;
    double waited; /* The length, summed over time. */
    uint32_t stretch;
} queue_row;

typedef struct {
    int64_t time;
    uint32_t session, device, stream, stretch;
    int64_t by;
} change;

typedef struct {
    tt_sorter *changes;
    uint64_t unlaunched;
} queues;

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    queues *all = state;
    if (!work->launch) {
        all->unlaunched++;
        return TT_OK;
    }
    /* Work joins before any leaves at the same time, and never after it has started, whatever the two clocks say. */
    change edge = {TT_MIN(work->call_start, work->start), work->session, work->device, work->stream, work->stretch, 1};
    TT_TRY(tt_sorter_add(all->changes, 2 * edge.time, &edge, sizeof edge, err));
    edge.time = work->start;
    edge.by = -1;
    return tt_sorter_add(all->changes, 2 * edge.time + 1, &edge, sizeof edge, err);
}

static tt_status apply(void *rows, const tt_record *record, tt_error *err)
{
    const change *edge = tt_record_payload(record);
    queue_row *row = tt_gpu_find_row(rows, edge->session, edge->device, edge->stream);
    TT_NEED(row, err);
    if (row->length || (row->queued && edge->stretch <= row->stretch)) {
        int64_t passed = edge->time - row->changed_at;
        row->span += passed;
        row->empty += row->length ? 0 : passed;
        row->waited += (double)row->length * (double)passed;
    }
    row->stretch = TT_MAX(row->stretch, edge->stretch);
    row->changed_at = edge->time;
    row->queued += edge->by > 0;
    row->length += edge->by;
    if (row->length > row->longest) {
        row->longest = row->length;
        row->longest_at = edge->time;
    }
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    queues all = {.changes = tt_sorter_new(&a->query.trace->sort_memory, NULL, NULL)};
    TT_NEED(all.changes, err);
    tt_status status = tt_gpu_each_work(a, TT_GPU_ANY_ORDER, see, &all, err);
    if (status == TT_OK)
        status = tt_each_record(all.changes, apply, &a->rows, err);
    tt_sorter_free(all.changes);
    tt_gpu_note_unlaunched(a, all.unlaunched);
    return status;
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const queue_row *row = state;
    tt_put_string(table, &a->query, row->key.name);
    tt_put_string(table, &a->query, row->key.part);
    tt_put_int(table, row->queued);
    tt_put_int(table, row->longest);
    tt_put_int(table, row->longest_at);
    tt_gpu_put_ratio(table, row->waited, (double)row->span, 2);
    tt_put_int(table, row->empty);
}

const tt_gpu_view tt_gpu_queue_view = {.columns = columns,
                                       .width = TT_COUNT(columns),
                                       .row_size = sizeof(queue_row),
                                       .things = "launches of device work",
                                       .part_is_text = true,
                                       .compute = compute,
                                       .put = put};
