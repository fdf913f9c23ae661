#include "read/rocm/records.h"

#include <inttypes.h>
#include <stdio.h>

#include "read/common/nvtx_range.h"
#include "util/text.h"

enum { RUN_BYTES = 256 << 10, MOST_TRACKS = 1 << 18, KIND_BITS = 3 };

static tt_source *source_of(const tt_rocm *r)
{
    return tt_builder_source(&r->builder);
}

tt_status tt_rocm_begin(tt_rocm *r, tt_trace *trace, const char *path, tt_error *err)
{
    r->err = err;
    return tt_builder_begin(&r->builder, trace, path, true, err);
}

tt_status tt_rocm_define(tt_rocm *r, tt_rocm_table table, int64_t id, uint32_t value)
{
    if (r->tables.len >= TT_ROCM_MOST_NAMES)
        return TT_BAD_INPUT;
    TT_NEED(tt_map_put(&r->tables, (uint64_t)id, table, value), r->err);
    return TT_OK;
}

static tt_status flush(tt_rocm *r)
{
    if (!r->waiting)
        r->waiting = tt_sorter_new(&source_of(r)->trace->sort_memory, NULL, NULL);
    TT_NEED(r->waiting && tt_sorter_sort_run(r->waiting, &r->run), r->err);
    return tt_sorter_add_run(r->waiting, &r->run, r->err);
}

tt_status tt_rocm_add(tt_rocm *r, const tt_rocm_record *record, tt_str text)
{
    int64_t key = (int64_t)((uint64_t)record->correlation << KIND_BITS | record->kind);
    tt_record *room = tt_run_add(&r->run, key, sizeof *record + text.len);
    TT_NEED(room, r->err);
    tt_rocm_record *copy = memcpy(room + 1, record, sizeof *record);
    copy->text_len = (uint32_t)text.len;
    if (text.len)
        memcpy(copy + 1, text.at, text.len);
    r->has_kernels |= record->kind == TT_ROCM_KERNEL;
    return r->run.bytes.len < RUN_BYTES ? TT_OK : flush(r);
}

static uint32_t literal(tt_rocm *r, const char *text)
{
    return tt_namer_string(&r->builder.namer, tt_cstr(text));
}

/* Agents that the file does not list are GPUs, numbered as they appear. */
static uint32_t gpu_of(tt_rocm *r, int64_t agent)
{
    uint32_t gpu = tt_map_get(&r->tables, (uint64_t)agent, TT_ROCM_GPUS);
    if (gpu == TT_NONE)
        r->builder.namer.failed |= !tt_map_put(&r->tables, (uint64_t)agent, TT_ROCM_GPUS, gpu = r->unlisted_gpus++);
    return gpu;
}

static uint32_t device_name(tt_rocm *r, uint32_t gpu)
{
    return gpu == TT_ROCM_CPU ? literal(r, "cpu") : tt_namer_numbered(&r->builder.namer, "cuda:", gpu);
}

static int64_t pid_of(const tt_rocm *r, const tt_rocm_record *record)
{
    return record->pid ? record->pid : r->pid;
}

/* The record's stream on that GPU, or its thread. */
static tt_status track_of(tt_rocm *r, const tt_rocm_record *record, uint32_t gpu, uint32_t *id)
{
    bool on_device = gpu != TT_ROCM_CPU;
    int64_t pid = pid_of(r, record), number = on_device ? record->stream : record->thread;
    uint64_t key = (uint64_t)pid << 32 ^ (uint64_t)number;
    if ((*id = tt_map_get(&r->tracks, key, gpu)) != TT_NONE)
        return TT_OK;
    if (++r->tracks_made > MOST_TRACKS)
        return tt_fail_in(r->err, TT_BAD_INPUT, source_of(r)->path,
                          "correlation id %" PRId64 ": it has over 262,144 threads and streams, the limit",
                          record->correlation);
    tt_track track = {.sess = tt_namer_numbered(&r->builder.namer, "pid", pid),
                      .thread = tt_namer_numbered(&r->builder.namer, "", number),
                      .label = on_device ? tt_namer_numbered(&r->builder.namer, "stream ", number) : 0,
                      .group = tt_namer_numbered(&r->builder.namer, "", on_device ? gpu : pid)};
    TT_TRY(tt_builder_track(&r->builder, r->processes << 32 | (uint32_t)pid, track, id, r->err));
    TT_NEED(tt_map_put(&r->tracks, key, gpu, *id) && TT_EXTEND(r->hip_calls, (size_t)*id + 1), r->err);
    return TT_OK;
}

/* The site of a name and a category, which has no attributes. */
static uint32_t plain_site(tt_rocm *r, tt_str name, const char *category)
{
    tt_namer *namer = &r->builder.namer;
    tt_key_begin(namer, 'p');
    tt_key_add(namer, name);
    tt_key_add(namer, tt_cstr(category));
    uint64_t site;
    if (!tt_namer_recall(namer, &site))
        site = tt_namer_remember(namer, tt_namer_site(namer, (tt_site){.name = tt_namer_string(namer, name),
                                                                       .category = literal(r, category)}));
    return (uint32_t)site;
}

/* In `message`, unless the record has text; the dictionary's strings move as it grows. */
static tt_str function_of(tt_rocm *r, const tt_rocm_record *record)
{
    if (record->text_len)
        return (tt_str){(const char *)(record + 1), record->text_len};
    uint32_t name = tt_map_get(&r->tables, (uint64_t)record->name, TT_ROCM_OPERATIONS);
    r->message.len = 0;
    tt_buf_str(&r->message, name == TT_NONE ? TT_STR("(unknown call)") : tt_trace_string(source_of(r)->trace, name));
    return tt_buf_view(&r->message);
}

static bool is_of_process(const tt_rocm *r, const tt_rocm_record *record)
{
    uint32_t id = record->text_len ? TT_NONE : tt_map_get(&r->tables, (uint64_t)record->name, TT_ROCM_OPERATIONS);
    tt_str name = id == TT_NONE ? TT_STR("") : tt_trace_string(source_of(r)->trace, id);
    return record->is_of_process || tt_rocm_starts_process_range(name);
}

static tt_status add_range(tt_rocm *r, const tt_rocm_record *record, tt_event event)
{
    tt_str text = r->has_message ? tt_buf_view(&r->message) : function_of(r, record);
    if (record->start == record->end) {
        event = (tt_event){
            .time = event.time, .site = plain_site(r, text, "nvtx"), .track = event.track, .kind = TT_EV_MARK};
        return tt_builder_add(&r->builder, &event, r->err);
    }
    tt_name_nvtx_range(&r->builder.namer, text, &event);
    if (event.kind == TT_EV_SCOPE && is_of_process(r, record))
        tt_set_value(&event, TT_V_TASK, TT_WHOLE_PROCESS);
    r->range = event;
    return tt_builder_add(&r->builder, &event, r->err);
}

/* Work has the id of the innermost call that was traced. If that is HSA's, the HIP call around it is the launch. */
static tt_status add_call(tt_rocm *r, const tt_rocm_record *record, tt_event event)
{
    tt_str name = function_of(r, record);
    bool of_hip = tt_str_starts(name, TT_STR("hip")) || tt_str_starts(name, TT_STR("__hip"));
    bool of_hsa = tt_str_starts(name, TT_STR("hsa_"));
    tt_rocm_hip_call *outer = &r->hip_calls.at[event.track];
    bool is_inside = record->start < outer->end && record->end <= outer->end;
    if (of_hsa && is_inside)
        r->launch = outer->correlation;
    else if (record->correlation)
        tt_set_value(&event, TT_V_CORRELATION, record->correlation);
    if (of_hip && !is_inside)
        *outer = (tt_rocm_hip_call){record->correlation, record->end};
    event.kind = TT_EV_CALL;
    event.site = plain_site(r, name, of_hsa ? "cuda_driver" : "cuda_runtime");
    return tt_builder_add(&r->builder, &event, r->err);
}

/* Where no calls were traced, work has the id of the range that launched it. */
static tt_status add_launch_of_range(tt_rocm *r)
{
    tt_event call = {.time = r->range.time,
                     .site = plain_site(r, TT_STR("(launch)"), ""),
                     .track = r->range.track,
                     .kind = TT_EV_CALL,
                     .has = TT_HAS_LENGTH};
    tt_set_value(&call, TT_V_CORRELATION, r->launch);
    r->range.kind = 0;
    return tt_builder_add(&r->builder, &call, r->err);
}

static void add_attr(tt_rocm *r, const char *key, uint32_t json)
{
    r->builder.namer.failed |= !TT_PUSH(r->builder.namer.attrs, (tt_attr){literal(r, key), json});
}

static void add_sizes(tt_rocm *r, const char *key, const uint32_t sizes[3])
{
    char text[48];
    snprintf(text, sizeof text, "[%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", sizes[0], sizes[1], sizes[2]);
    add_attr(r, key, literal(r, text));
}

/* HIP's grid counts blocks. */
static void add_shape(tt_rocm *r, const tt_rocm_record *kernel)
{
    uint32_t blocks[3];
    for (size_t i = 0; i < 3; i++) {
        if (!kernel->block[i])
            return;
        blocks[i] = kernel->grid[i] / kernel->block[i] + (kernel->grid[i] % kernel->block[i] != 0);
    }
    add_sizes(r, "grid", blocks);
    add_sizes(r, "block", kernel->block);
}

static const char *copy_name(bool from_host, bool to_host)
{
    if (from_host)
        return "Memcpy HtoD (Host -> Device)";
    return to_host ? "Memcpy DtoH (Device -> Host)" : "Memcpy DtoD (Device -> Device)";
}

static uint32_t work_site(tt_rocm *r, const tt_rocm_record *record, uint32_t gpu, uint32_t name)
{
    tt_namer *namer = &r->builder.namer;
    const int64_t parts[] = {record->kind, name, gpu, record->stream, record->bytes};
    tt_key_begin(namer, 'w');
    tt_buf_add(&namer->key, parts, sizeof parts);
    tt_buf_add(&namer->key, record->grid, sizeof record->grid);
    tt_buf_add(&namer->key, record->block, sizeof record->block);
    uint64_t site;
    if (tt_namer_recall(namer, &site))
        return (uint32_t)site;
    bool is_copy = record->kind == TT_ROCM_COPY;
    if (is_copy)
        add_attr(r, "bytes", tt_namer_numbered(&r->builder.namer, "", record->bytes));
    else
        add_shape(r, record);
    add_attr(r, "device", tt_namer_numbered(&r->builder.namer, "", gpu));
    add_attr(r, "stream", tt_namer_numbered(&r->builder.namer, "", record->stream));
    tt_site fresh = {
        .name = name, .category = literal(r, is_copy ? "gpu_memcpy" : "kernel"), .device = device_name(r, gpu)};
    return (uint32_t)tt_namer_remember(namer, tt_namer_site(namer, fresh));
}

static tt_status add_work(tt_rocm *r, const tt_rocm_record *record, tt_event event)
{
    uint32_t gpu = gpu_of(r, record->agent), name;
    if (record->kind == TT_ROCM_COPY) {
        uint32_t from = gpu_of(r, record->source_agent);
        name = literal(r, copy_name(from == TT_ROCM_CPU, gpu == TT_ROCM_CPU));
        gpu = gpu == TT_ROCM_CPU ? from : gpu;
    } else if ((name = tt_map_get(&r->tables, (uint64_t)record->name, TT_ROCM_KERNELS)) == TT_NONE || !name) {
        name = literal(r, "(unknown kernel)");
    }
    if (gpu == TT_ROCM_CPU) { /* A copy within the host. */
        tt_tally(source_of(r), TT_TALLY_IGNORED, 1, "%s", source_of(r)->path);
        return TT_OK;
    }
    if (r->range.kind && r->launch)
        TT_TRY(add_launch_of_range(r));
    event.kind = record->kind == TT_ROCM_COPY ? TT_EV_COPY : TT_EV_KERNEL;
    event.site = work_site(r, record, gpu, name);
    if (r->launch)
        tt_set_value(&event, TT_V_CORRELATION, r->launch);
    TT_TRY(track_of(r, record, gpu, &event.track));
    return tt_builder_add(&r->builder, &event, r->err);
}

/* A free does not name its agent. */
static tt_status add_memory(tt_rocm *r, const tt_rocm_record *record, uint32_t track)
{
    tt_namer *namer = &r->builder.namer;
    bool is_free = record->kind == TT_ROCM_FREE;
    uint32_t pid = (uint32_t)pid_of(r, record);
    uint32_t gpu =
        is_free ? tt_map_take(&r->device_of_block, (uint64_t)record->address, pid) : gpu_of(r, record->agent);
    if (gpu == TT_NONE || !record->address || record->bytes < 0) {
        tt_tally(source_of(r), TT_TALLY_IGNORED, 1, "%s", source_of(r)->path);
        return TT_OK;
    }
    tt_event event = {.time = is_free ? record->start : record->end,
                      .site = tt_namer_site(namer, (tt_site){.name = literal(r, "hsa"), .device = device_name(r, gpu)}),
                      .track = track,
                      .kind = is_free ? TT_EV_FREE : TT_EV_ALLOC};
    tt_set_value(&event, TT_V_ADDRESS, record->address);
    if (!is_free) {
        tt_set_value(&event, TT_V_SIZE, record->bytes);
        TT_NEED(tt_map_put(&r->device_of_block, (uint64_t)record->address, pid, gpu), r->err);
    }
    return tt_builder_add(&r->builder, &event, r->err);
}

static tt_status take(tt_rocm *r, const tt_rocm_record *record)
{
    if (record->correlation != r->correlation || !record->correlation) {
        r->correlation = r->launch = record->correlation;
        r->has_message = false;
        r->range.kind = 0;
    }
    tt_event event = {.time = record->start, .span = (uint64_t)(record->end - record->start), .has = TT_HAS_LENGTH};
    switch (record->kind) {
    case TT_ROCM_MESSAGE:
        r->message.len = 0;
        tt_buf_add(&r->message, record + 1, record->text_len);
        r->has_message = true;
        return TT_OK;
    case TT_ROCM_COUNTED_KERNEL:
        return r->has_kernels ? TT_OK : add_work(r, record, event);
    case TT_ROCM_KERNEL:
    case TT_ROCM_COPY:
        return add_work(r, record, event);
    default:
        TT_TRY(track_of(r, record, TT_ROCM_CPU, &event.track));
        if (record->kind == TT_ROCM_RANGE)
            return add_range(r, record, event);
        return record->kind == TT_ROCM_CALL ? add_call(r, record, event) : add_memory(r, record, event.track);
    }
}

static void forget_process(tt_rocm *r)
{
    tt_sorter_free(r->waiting);
    r->waiting = NULL;
    tt_map_free(&r->tables);
    tt_map_free(&r->tracks);
    tt_map_free(&r->device_of_block);
    r->unlisted_gpus = 0;
    r->correlation = 0;
    r->has_kernels = false;
}

tt_status tt_rocm_end_process(tt_rocm *r, int64_t pid)
{
    r->pid = pid;
    TT_TRY(flush(r));
    tt_cursor *cursor;
    TT_TRY(tt_sorter_read(r->waiting, &cursor, r->err));
    tt_status status = TT_OK;
    for (const tt_record *record; status == TT_OK;) {
        if ((status = tt_cursor_next(cursor, &record, r->err)) != TT_OK || !record)
            break;
        status = take(r, tt_record_payload(record));
    }
    tt_cursor_close(cursor);
    forget_process(r);
    r->processes++;
    return status;
}

tt_status tt_rocm_finish(tt_rocm *r, const char *format)
{
    TT_TRY(tt_namer_check(&r->builder.namer, source_of(r)->path, 0, r->err));
    TT_NEED(!r->message.failed, r->err);
    return tt_builder_finish(&r->builder, format, (tt_source_traits){.nanoseconds = true, .is_process = true}, r->err);
}

void tt_rocm_free(tt_rocm *r)
{
    forget_process(r);
    tt_run_free(&r->run);
    tt_builder_free(&r->builder);
    free(r->hip_calls.at);
    free(r->message.at);
}
