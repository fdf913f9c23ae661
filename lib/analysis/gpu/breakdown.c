/* Each device's time, as unions of intervals. */
#include <inttypes.h>

#include "analysis/gpu/work.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("sess"),          TT_TEXT_COLUMN("device"),          TT_NS_COLUMN("span_ns"),
    TT_NS_COLUMN("idle_ns"),         TT_NS_COLUMN("compute_ns"),        TT_NS_COLUMN("non_compute_ns"),
    TT_NS_COLUMN("comm_ns"),         TT_REAL_COLUMN("overlap_percent"), TT_NS_COLUMN("memory_ns"),
    TT_NS_COLUMN("exposed_comm_ns"), TT_INT_COLUMN("events"),           TT_INT_COLUMN("overlapping"),
};

typedef struct {
    tt_gpu_row key;
    tt_gpu_union busy, kernels, of_class[TT_GPU_CLASSES];
    int64_t idle, events, overlapping;
    uint32_t stretch;
} device_row;

typedef struct {
    tt_gpu_row key;
    tt_gpu_union busy;
} stream_row;

typedef struct {
    tt_gpu_rows *devices, streams;
    uint64_t overlapping;
} breakdown;

static tt_status see(void *state, const tt_gpu_work *work, tt_error *err)
{
    breakdown *b = state;
    device_row *device = tt_gpu_find_row(b->devices, work->session, work->device, 0);
    stream_row *stream = tt_gpu_find_row(&b->streams, work->session, work->device, work->stream);
    TT_NEED(device && stream, err);
    bool overlaps = stream->busy.begun && work->start < stream->busy.end;
    b->overlapping += overlaps;
    device->overlapping += overlaps;
    device->events++;
    device->idle += tt_gpu_gap(&device->busy, &device->stretch, work);
    tt_gpu_cover(&stream->busy, work->start, work->end);
    tt_gpu_cover(&device->busy, work->start, work->end);
    tt_gpu_cover(&device->of_class[work->class], work->start, work->end);
    if (work->class != TT_GPU_MEMORY)
        tt_gpu_cover(&device->kernels, work->start, work->end);
    return TT_OK;
}

static tt_status compute(tt_gpu_answer *a, tt_error *err)
{
    breakdown b = {.devices = &a->rows, .streams.size = sizeof(stream_row)};
    tt_status status = tt_gpu_each_work(a, TT_GPU_BY_START, see, &b, err);
    tt_gpu_rows_free(&b.streams);
    if (b.overlapping)
        tt_note(&a->query.notes, TT_NOTE_REMARK,
                "%" PRIu64 " device event%s began before an earlier one on the same stream had ended; time that they "
                "share counts once",
                b.overlapping, tt_plural(b.overlapping));
    return status;
}

static void put(tt_gpu_answer *a, tt_table *table, const void *state)
{
    const device_row *row = state;
    int64_t computing = row->of_class[TT_GPU_COMPUTE].length, comm = row->of_class[TT_GPU_COMM].length;
    int64_t exposed = row->kernels.length - computing;
    tt_put_string(table, &a->query, row->key.name);
    tt_put_int(table, row->busy.length + row->idle);
    tt_put_int(table, row->idle);
    tt_put_int(table, computing);
    tt_put_int(table, row->busy.length - computing);
    tt_put_int(table, comm);
    tt_gpu_put_ratio(table, 100 * (double)(comm - exposed), (double)comm, 2);
    tt_put_int(table, row->of_class[TT_GPU_MEMORY].length);
    tt_put_int(table, exposed);
    tt_put_int(table, row->events);
    tt_put_int(table, row->overlapping);
}

const tt_gpu_view tt_gpu_time_view = {.columns = columns,
                                      .width = TT_COUNT(columns),
                                      .row_size = sizeof(device_row),
                                      .things = "finished device work",
                                      .compute = compute,
                                      .put = put};
