/* The file's tracks, and the processes, threads and streams that they stand for. */

#include "read/perfetto/reader.h"
#include "util/number.h"

enum { DEEPEST_TRACK = 256 };

static uint32_t add_track(pf_reader *r, unsigned space, uint64_t key)
{
    if (r->tracks.len == PF_MOST_TRACKS)
        tt_pf_fail(r, "it has over %d tracks, the limit", PF_MOST_TRACKS);
    pf_track track = {.pid = PF_NO_ID, .tid = PF_NO_ID, .multiplier = 1, .owner = r->owner};
    if (r->status != TT_OK ||
        !pf_need(r, TT_PUSH(r->tracks, track) && tt_map_put(&r->track_at, key, space, (uint32_t)r->tracks.len - 1)))
        return TT_NONE;
    return (uint32_t)r->tracks.len - 1;
}

uint32_t tt_pf_track(pf_reader *r, unsigned space, uint64_t key)
{
    uint32_t index = tt_map_get(&r->track_at, key, space);
    return index == TT_NONE ? add_track(r, space, key) : index;
}

static uint64_t thread_key(int64_t pid, int64_t tid)
{
    return (uint64_t)pid << 32 ^ (uint64_t)tid;
}

uint32_t tt_pf_thread(pf_reader *r, int64_t pid, int64_t tid)
{
    uint32_t index = tt_pf_track(r, PF_BY_THREAD, thread_key(pid, tid));
    if (index != TT_NONE) {
        r->tracks.at[index].pid = pid;
        r->tracks.at[index].tid = tid;
    }
    return index;
}

static void describe_counter(pf_reader *r, pf_track *track, tt_str counter)
{
    enum { TYPE = 1, MULTIPLIER = 4, IS_INCREMENTAL = 5, THREAD_TIME = 1, INSTRUCTIONS = 2 };
    int64_t multiplier = (int64_t)tt_pf_field(r, counter, PF_NUMBER(MULTIPLIER)).value;
    uint64_t type = tt_pf_field(r, counter, PF_NUMBER(TYPE)).value;
    track->multiplier = multiplier ? multiplier : 1;
    track->is_incremental = tt_pf_field(r, counter, PF_NUMBER(IS_INCREMENTAL)).value;
    if (!track->name && (type == THREAD_TIME || type == INSTRUCTIONS))
        track->name = pf_string(r, type == THREAD_TIME ? TT_STR("thread_time") : TT_STR("thread_instruction_count"));
}

/* A process's name and command line are not read. */
void tt_pf_describe_track(pf_reader *r, tt_str descriptor)
{
    enum { UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT = 5, COUNTER = 8, STATIC_NAME = 10, ATRACE_NAME = 13 };
    enum { PID = 1, TID = 2, THREAD_NAME = 5 };
    uint64_t uuid = tt_pf_field(r, descriptor, PF_NUMBER(UUID)).value;
    uint64_t parent_uuid = tt_pf_field(r, descriptor, PF_NUMBER(PARENT)).value;
    tt_proto_field process = tt_pf_field(r, descriptor, PF_BYTES(PROCESS));
    tt_proto_field thread = tt_pf_field(r, descriptor, PF_BYTES(THREAD));
    tt_proto_field pid = tt_pf_field(r, thread.tag ? thread.bytes : process.bytes, PF_NUMBER(PID));
    uint32_t parent = parent_uuid ? tt_pf_track(r, PF_BY_UUID, parent_uuid) : TT_NONE;
    uint32_t index = tt_pf_track(r, PF_BY_UUID, uuid);
    if (index != TT_NONE && pid.tag && r->tracks.at[index].pid != PF_NO_ID &&
        r->tracks.at[index].pid != (int32_t)pid.value)
        index = add_track(r, PF_BY_UUID, uuid); /* Files were joined, and the next has its own use for the number. */
    if (index == TT_NONE)
        return;
    pf_track *track = &r->tracks.at[index];
    if (parent != TT_NONE)
        track->parent = parent + 1;
    if (pid.tag)
        track->pid = (int32_t)pid.value;
    if (process.tag) {
        track->is_process = true;
        pf_need(r, tt_map_put(&r->track_at, (uint64_t)track->pid, PF_BY_PID, index));
    }
    if (process.tag && r->is_pytorchs && !r->owner)
        track->owner = r->owner = index + 1;
    tt_str name = tt_pf_field(r, thread.bytes, PF_BYTES(THREAD_NAME)).bytes;
    tt_proto in = tt_proto_of(descriptor);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_BYTES(NAME) || field.tag == PF_BYTES(STATIC_NAME) || field.tag == PF_BYTES(ATRACE_NAME))
            name = field.bytes;
        else if (field.tag == PF_BYTES(COUNTER))
            describe_counter(r, track, field.bytes);
    }
    if (name.len && !process.tag)
        track->name = pf_string(r, name);
    if (thread.tag) {
        track->tid = (int64_t)tt_pf_field(r, thread.bytes, PF_NUMBER(TID)).value;
        pf_need(r, tt_map_put(&r->track_at, thread_key(track->pid, track->tid), PF_BY_THREAD, index));
    }
}

static int64_t pid_of(const pf_reader *r, const pf_track *track)
{
    if (track->owner)
        return r->tracks.at[track->owner - 1].pid;
    for (int depth = 0; track->pid == PF_NO_ID && track->parent && depth < DEEPEST_TRACK; depth++)
        track = &r->tracks.at[track->parent - 1];
    return track->pid;
}

/* Processes on two machines can have one pid. PyTorch's and rocprofv3's are told apart by their own tracks. */
static uint64_t process_of(const pf_reader *r, const pf_track *track, int64_t pid)
{
    const uint64_t by_track = UINT64_C(1) << 62;
    if (track->owner)
        return by_track | (track->owner - 1);
    if (!r->is_rocprofs)
        return (uint64_t)pid;
    for (int depth = 0; track->parent && depth < DEEPEST_TRACK; depth++)
        track = &r->tracks.at[track->parent - 1];
    uint32_t index =
        track->is_process ? (uint32_t)(track - r->tracks.at) : tt_map_get(&r->track_at, (uint64_t)pid, PF_BY_PID);
    return index == TT_NONE ? (uint64_t)pid : by_track | index;
}

/* With PyTorch's categories, devices and the profiler have pids of their own, but belong to the process that ran the
 * ops. */
void tt_pf_find_host(pf_reader *r)
{
    r->only_host = PF_NO_ID;
    for (const pf_track *track = r->tracks.at; track < TT_END(r->tracks); track++) {
        if (!track->has_host_work)
            continue;
        if (r->only_host != PF_NO_ID && r->only_host != pid_of(r, track)) {
            r->only_host = PF_NO_ID;
            return;
        }
        r->only_host = pid_of(r, track);
    }
}

static tt_track track_for(pf_reader *r, const pf_record *record, int64_t pid, uint32_t device)
{
    const pf_track *from = &r->tracks.at[record->track];
    tt_track track = {.sess = pid == PF_NO_ID ? pf_string(r, TT_STR("perfetto"))
                                              : tt_namer_numbered(&r->builder.namer, "pid", pid),
                      .label = from->name,
                      .group = pid == PF_NO_ID ? 0 : tt_namer_numbered(&r->builder.namer, "", pid)};
    if (record->place)
        track.thread = tt_namer_numbered(&r->builder.namer, "", record->place - 1);
    else if (from->tid != PF_NO_ID)
        track.thread = tt_namer_numbered(&r->builder.namer, "", from->tid);
    else
        track.thread = from->name ? from->name : tt_namer_numbered(&r->builder.namer, "track ", record->track);
    if (device)
        track.group = device;
    if (device && record->place)
        track.label = tt_namer_numbered(&r->builder.namer, "stream ", record->place - 1);
    return track;
}

/* A track may have the work of several devices, and each gets one of the toolkit's. */
uint32_t tt_pf_place(pf_reader *r, const pf_record *record)
{
    if (r->is_ours)
        return record->place - 1;
    bool on_device = record->kind >= TT_EV_KERNEL && record->kind <= TT_EV_DEVICE_NOTE;
    uint32_t device =
        on_device ? tt_names_site(&tt_builder_source(&r->builder)->trace->names, record->site)->device : 0;
    uint64_t key = (uint64_t)record->track << 32 | record->place;
    uint32_t id = tt_map_get(&r->places, key, device);
    if (id != TT_NONE)
        return id;
    int64_t pid = r->only_host == PF_NO_ID ? pid_of(r, &r->tracks.at[record->track]) : r->only_host;
    tt_track track = track_for(r, record, pid, device);
    /* Tracks that are the same thread or stream are one; those with only a name in common are not. */
    tt_namer *namer = &r->builder.namer;
    uint64_t process = process_of(r, &r->tracks.at[record->track], pid);
    const uint64_t identity[] = {process, track.thread, track.group};
    bool is_numbered = record->place || r->tracks.at[record->track].tid != PF_NO_ID;
    uint64_t known;
    tt_key_begin(namer, 't');
    tt_buf_add(&namer->key, identity, sizeof identity);
    if (r->places.len == 2 * PF_MOST_TRACKS)
        tt_pf_fail(r, "it has over %d tracks, the limit", PF_MOST_TRACKS);
    if (is_numbered && tt_namer_recall(namer, &known))
        id = (uint32_t)known;
    else if (r->status == TT_OK)
        r->status = tt_builder_track(&r->builder, process, track, &id, r->err);
    if (is_numbered)
        tt_namer_remember(namer, id);
    pf_need(r, tt_map_put(&r->places, key, device, id));
    return id;
}
