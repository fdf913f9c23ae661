/* PyTorch's CUDA memory snapshots: the pickles of torch.cuda.memory._dump_snapshot. */
#include "read/snapshot/snapshot.h"

#include <inttypes.h>

#include "read/common/readers.h"
#include "torch/names.h"
#include "util/arrays.h"
#include "util/json.h"
#include "util/text.h"

static const char *const words[TT_SNAPSHOT_WORDS] = {
    [TT_W_ACTION] = "action",
    [TT_W_ADDR] = "addr",
    [TT_W_SIZE] = "size",
    [TT_W_STREAM] = "stream",
    [TT_W_TIME_US] = "time_us",
    [TT_W_FRAMES] = "frames",
    [TT_W_DEVICE_FREE] = "device_free",
    [TT_W_POOL_ID] = "pool_id",
    [TT_W_SEGMENT_POOL_ID] = "segment_pool_id",
    [TT_W_NAME] = "name",
    [TT_W_FILENAME] = "filename",
    [TT_W_LINE] = "line",
    [TT_W_STAGE] = "stage",
    [TT_W_DEVICE] = "device",
    [TT_W_ADDRESS] = "address",
    [TT_W_TOTAL_SIZE] = "total_size",
    [TT_W_SEGMENT_TYPE] = "segment_type",
    [TT_W_IS_EXPANDABLE] = "is_expandable",
    [TT_W_BLOCKS] = "blocks",
    [TT_W_REQUESTED_SIZE] = "requested_size",
    [TT_W_STATE] = "state",
    [TT_W_HISTORY] = "history",
    [TT_W_REAL_SIZE] = "real_size",
    [TT_W_SEGMENTS] = "segments",
    [TT_W_DEVICE_TRACES] = "device_traces",
    [TT_W_ANNOTATIONS] = "external_annotations",
    [TT_W_SETTINGS] = "allocator_settings",
    [TT_W_ALLOC_CONF] = "PYTORCH_CUDA_ALLOC_CONF",
    [TT_W_MAX_ROUND_THRESHOLD] = "max_round_threshold",
    [TT_W_DIVISIONS] = "roundup_power2_divisions",
    [TT_W_ALLOC] = "alloc",
    [TT_W_FREE] = "free",
    [TT_W_FREE_REQUESTED] = "free_requested",
    [TT_W_FREE_COMPLETED] = "free_completed",
    [TT_W_SEGMENT_ALLOC] = "segment_alloc",
    [TT_W_SEGMENT_FREE] = "segment_free",
    [TT_W_SEGMENT_MAP] = "segment_map",
    [TT_W_SEGMENT_UNMAP] = "segment_unmap",
    [TT_W_OOM] = "oom",
    [TT_W_SNAPSHOT] = "snapshot",
    [TT_W_SMALL] = "small",
    [TT_W_LARGE] = "large",
    [TT_W_ALLOCATED] = "active_allocated",
    [TT_W_INACTIVE] = "inactive",
    [TT_W_START] = "START",
    [TT_W_END] = "END",
    /* clang-format off */
    [TT_W_SIZE_CLASS] = "1", "2", "4", "8", "16", "32", "64", "128", "256", "512", "1024", "2048", "4096", "8192",
    "16384", "32768",
    /* clang-format on */
};

typedef struct {
    tt_snapshot s;
    tt_value top[TT_SNAPSHOT_KEYS];
    tt_values items;
    tt_map open_scopes;     /* By site: the latest start with no end yet, as its place among the scopes' events. */
    TT_VEC(uint32_t) outer; /* By that place: the one before it. */
} reader;

/* torch.cuda.memory_snapshot() gives the segments alone. */
static tt_status find_parts(reader *r)
{
    tt_snapshot *s = &r->s;
    tt_value first[TT_SNAPSHOT_KEYS];
    TT_TRY(tt_pickle_fields(&s->pickle, s->pickle.top, r->top, TT_COUNT(r->top), s->err));
    TT_TRY(
        tt_pickle_items(&s->pickle, r->top[TT_W_SEGMENTS] ? r->top[TT_W_SEGMENTS] : s->pickle.top, &r->items, s->err));
    TT_TRY(tt_pickle_fields(&s->pickle, r->items.len ? r->items.at[0] : 0, first, TT_COUNT(first), s->err));
    bool has_segments = first[TT_W_TOTAL_SIZE] && first[TT_W_BLOCKS];
    if (has_segments && !r->top[TT_W_SEGMENTS])
        r->top[TT_W_SEGMENTS] = s->pickle.top;
    if (has_segments || (tt_py_type_of(r->top[TT_W_SEGMENTS]) == TT_PY_LIST && r->top[TT_W_DEVICE_TRACES]))
        return TT_OK;
    return tt_fail_in(s->err, TT_NOT_A_TRACE, s->pickle.path,
                      "byte 0: a Python pickle, but no memory snapshot, since it has no `segments` of memory; "
                      "torch.cuda.memory._dump_snapshot writes one");
}

static tt_status add_source(tt_snapshot *s, tt_trace *trace)
{
    s->source = tt_trace_add_source(trace, sizeof *s->source, s->pickle.path);
    TT_NEED(s->source, s->err);
    tt_source *source = &s->source->base;
    tt_snapshot_source_init(s->source);
    source->format = "snapshot";
    source->traits.is_process = true;
    tt_declare_origin(&source->traits, TT_STR("snapshot"));
    s->sites = tt_snapshot_sites_new();
    TT_NEED(s->sites, s->err);
    tt_track track = {.sess = tt_snapshot_string(s, TT_STR("snapshot")), .process = source->index};
    TT_NEED(track.sess != TT_NONE && (s->source->track = tt_names_add_track(&trace->names, track)) != TT_NONE, s->err);
    return TT_OK;
}

static tt_status read_device(tt_snapshot *s, tt_snapshot_device *device, tt_value entries)
{
    tt_status status = tt_snapshot_read_history(s, device, entries);
    if (status == TT_OK)
        status = tt_snapshot_undo_segments(s, device);
    if (status == TT_OK)
        status = tt_snapshot_add_edges(s, device);
    TT_FREE_EACH(device->changes.at, device->slots.at, device->at_start.at, device->gone.at, device->late.at);
    tt_map_free(&device->slot_at);
    return status;
}

static tt_status read_devices(reader *r)
{
    tt_snapshot *s = &r->s;
    TT_TRY(tt_pickle_items(&s->pickle, r->top[TT_W_DEVICE_TRACES], &r->items, s->err));
    if (r->items.len > TT_SNAPSHOT_DEVICES)
        return tt_fail_in(s->err, TT_BAD_INPUT, s->pickle.path,
                          "device_traces has over %d devices; dump the snapshot again", TT_SNAPSHOT_DEVICES);
    for (size_t index = 0, next = 0; index < r->items.len || next < s->segments.len; index++) {
        tt_snapshot_device device = {.index = (uint32_t)index,
                                     .segments = next < s->segments.len ? &s->segments.at[next] : NULL};
        for (; next < s->segments.len && s->segments.at[next].device == index; next++)
            device.count++;
        TT_TRY(read_device(s, &device, index < r->items.len ? r->items.at[index] : 0));
    }
    size_t added = s->source->closing.len;
    if (added)
        tt_note(&s->source->base.trace->notes, TT_NOTE_REMARK,
                "%s: the history does not lead to the state at the dump, as when recording stopped before it; added "
                "%zu event%s at its end to make up the difference",
                s->pickle.path, added, tt_plural(added));
    return TT_OK;
}

/* An end belongs to the latest open start of its name, since threads' ranges are mixed and need not nest. */
static tt_status add_annotation(reader *r, tt_str name, bool starts, int64_t time)
{
    tt_snapshot *s = &r->s;
    tt_event_vec *scopes = &s->source->scopes;
    uint32_t site, place = (uint32_t)scopes->len;
    TT_TRY(tt_snapshot_named_site(s, name, TT_NONE, &site));
    uint32_t open = tt_map_take(&r->open_scopes, site, 0);
    uint32_t top = starts ? place : open == TT_NONE ? TT_NONE : r->outer.at[open];
    tt_event event = {.time = time,
                      .span = 1 + (uint64_t)(starts || open == TT_NONE ? place : open),
                      .site = starts ? site : 0,
                      .track = s->source->track,
                      .kind = starts ? TT_EV_SCOPE : TT_EV_END};
    int64_t step;
    if (tt_cut_prefix(&name, TT_PROFILER_STEP) && tt_json_integer(name, &step)) {
        event = (tt_event){.time = time, .track = event.track, .kind = starts ? TT_EV_ITER_START : TT_EV_ITER_END};
        tt_set_step(&event, step);
    }
    /* The history is a ring that may have lost what they were around. */
    if (!starts && time < s->first_time) {
        event.kind = 0;
        if (open != TT_NONE)
            scopes->at[open].kind = 0;
    }
    TT_NEED(TT_PUSH(*scopes, event) && TT_PUSH(r->outer, open) &&
                (top == TT_NONE || tt_map_put(&r->open_scopes, site, 0, top)),
            s->err);
    return TT_OK;
}

static tt_status read_annotations(reader *r)
{
    enum { LONGEST_NAME = 1024 };
    tt_snapshot *s = &r->s;
    tt_event_vec *scopes = &s->source->scopes;
    int64_t latest = TT_NO_TIME;
    TT_TRY(tt_pickle_items(&s->pickle, r->top[TT_W_ANNOTATIONS], &r->items, s->err));
    for (size_t i = 0; i < r->items.len; i++) {
        tt_value f[TT_SNAPSHOT_KEYS];
        TT_TRY(tt_pickle_fields(&s->pickle, r->items.at[i], f, TT_COUNT(f), s->err));
        uint32_t stage = tt_py_word(f[TT_W_STAGE]);
        int64_t time = tt_snapshot_time(s, f[TT_W_TIME_US]);
        tt_str name = tt_py_text(&s->pickle, f[TT_W_NAME]);
        name.len = TT_MIN(name.len, LONGEST_NAME);
        if (time == TT_NO_TIME || (stage != TT_W_START && stage != TT_W_END)) {
            tt_tally(&s->source->base, TT_TALLY_MALFORMED, 1, "%s: external_annotations[%zu]", s->pickle.path, i);
            continue;
        }
        latest = TT_MAX(latest, time);
        TT_TRY(add_annotation(r, name, stage == TT_W_START, latest));
    }
    size_t kept = 0;
    for (size_t i = 0; i < scopes->len; i++)
        if (scopes->at[i].kind) {
            s->source->base.kinds |= TT_KIND_BIT(scopes->at[i].kind);
            scopes->at[kept++] = scopes->at[i];
        }
    scopes->len = kept;
    if (kept) {
        s->first_time = s->first_time == TT_NO_TIME ? scopes->at[0].time : TT_MIN(s->first_time, scopes->at[0].time);
        s->last_time = TT_MAX(s->last_time, scopes->at[kept - 1].time);
    }
    return TT_OK;
}

/* The map follows a mark, since the dump is no edge of an iteration. */
static tt_status add_final_map(tt_snapshot *s)
{
    tt_event_vec *closing = &s->source->closing;
    tt_event mark = {.track = s->source->track, .kind = TT_EV_MARK};
    TT_TRY(tt_snapshot_named_site(s, TT_STR("final_state"), TT_NONE, &mark.site));
    tt_set_value(&mark, TT_V_CHUNKS, (int64_t)s->blocks.len);
    s->source->base.kinds |= TT_KIND_BIT(TT_EV_MARK);
    TT_NEED(TT_PUSH(*closing, mark), s->err);
    for (const tt_snapshot_segment *segment = s->segments.at; segment < TT_END(s->segments); segment++) {
        uint32_t site;
        TT_TRY(tt_snapshot_site(s, (tt_snapshot_origin){segment->device, segment->stream, segment->flags, 0}, &site));
        for (size_t i = 0; i < segment->blocks; i++) {
            const tt_snapshot_block *block = &s->blocks.at[segment->first_block + i];
            TT_TRY(tt_snapshot_add(s, closing, TT_EV_ITER_CHUNK, site, block->address, block->size));
            tt_set_value(&closing->at[closing->len - 1], TT_V_IN_USE, block->state != TT_USE_FREE);
            tt_set_value(&closing->at[closing->len - 1], TT_V_SEGMENT, (int64_t)segment->address);
        }
    }
    return TT_OK;
}

static tt_status set_meta(tt_snapshot *s, tt_str key, tt_str value)
{
    uint32_t id = tt_snapshot_string(s, key);
    value.len = TT_MIN(value.len, TT_PEEK_SIZE);
    TT_NEED(tt_source_set_meta(&s->source->base, id, tt_snapshot_string(s, value)), s->err);
    return TT_OK;
}

/* With no times at all, the history's events are a microsecond apart. */
static tt_status settle_times(tt_snapshot *s)
{
    tt_snapshot_source *source = s->source;
    bool made_up = s->first_time == TT_NO_TIME;
    if (made_up) {
        s->first_time = 0;
        s->last_time = (int64_t)source->history.len * 1000;
    }
    for (size_t device = 0, i = 0; device < source->device_ends.len; i = source->device_ends.at[device++])
        for (; i < source->device_ends.at[device] && source->history.at[i].time == TT_NO_TIME; i++)
            source->history.at[i].time = made_up ? (int64_t)i * 1000 : s->first_time;
    for (size_t i = 0; i < source->opening.len; i++)
        source->opening.at[i].time = s->first_time;
    for (size_t i = 0; i < source->closing.len; i++)
        source->closing.at[i].time = s->last_time;
    source->base.first_time = s->first_time;
    return made_up ? set_meta(s, TT_STR("times"), TT_STR("none")) : TT_OK;
}

/* Releases differ on what a list of divisions means, but each says what it made of it. */
static tt_status read_divisions(tt_snapshot *s, tt_value dict)
{
    tt_value by_size[TT_SNAPSHOT_WORDS];
    TT_TRY(tt_pickle_fields(&s->pickle, dict, by_size, TT_COUNT(by_size), s->err));
    tt_buf list = {0};
    uint64_t count;
    for (size_t i = TT_W_SIZE_CLASS; i < TT_COUNT(by_size) && tt_py_integer(&s->pickle, by_size[i], &count); i++)
        tt_buf_printf(&list, "%s%s:%" PRIu64, list.len ? "," : "", words[i], count);
    tt_status status = list.failed ? tt_no_memory(s->err) : TT_OK;
    if (status == TT_OK && list.len)
        status = set_meta(s, TT_STR("allocator_divisions"), tt_buf_view(&list));
    free(list.at);
    return status;
}

static tt_status read_settings(tt_snapshot *s, tt_value dict)
{
    tt_value settings[TT_SNAPSHOT_KEYS];
    TT_TRY(tt_pickle_fields(&s->pickle, dict, settings, TT_COUNT(settings), s->err));
    /* A snapshot does not name its release. This setting came with 2.13, as did that order of equal blocks. */
    if (settings[TT_W_MAX_ROUND_THRESHOLD])
        TT_TRY(set_meta(s, TT_STR("allocator_ties"), TT_STR("segment_age")));
    tt_str conf = tt_py_text(&s->pickle, settings[TT_W_ALLOC_CONF]);
    if (!conf.len)
        return TT_OK;
    TT_TRY(set_meta(s, TT_STR("env.PYTORCH_CUDA_ALLOC_CONF"), conf));
    return memchr(conf.at, '>', conf.len) ? read_divisions(s, settings[TT_W_DIVISIONS]) : TT_OK;
}

static tt_status read_snapshot(reader *r, tt_trace *trace, tt_input *input)
{
    tt_snapshot *s = &r->s;
    TT_TRY(tt_pickle_read(&s->pickle, input, words, TT_COUNT(words), s->err));
    TT_TRY(find_parts(r));
    TT_TRY(tt_snapshot_read_state(s, r->top[TT_W_SEGMENTS]));
    TT_TRY(add_source(s, trace));
    TT_TRY(read_devices(r));
    if (s->first_time != TT_NO_TIME || !s->source->history.len) /* Made-up times cannot be set beside theirs. */
        TT_TRY(read_annotations(r));
    TT_TRY(add_final_map(s));
    TT_TRY(settle_times(s));
    if (s->pickle.has_more)
        tt_note(&trace->notes, TT_NOTE_LEFT_OUT, "%s: ignored what follows the first pickle, from byte %llu",
                s->pickle.path, (unsigned long long)s->pickle.size);
    return read_settings(s, r->top[TT_W_SETTINGS]);
}

tt_status tt_read_snapshot(tt_trace *trace, tt_input *input, tt_error *err)
{
    reader r = {.s = {.err = err, .first_time = TT_NO_TIME, .last_time = TT_NO_TIME}};
    tt_status status = read_snapshot(&r, trace, input);
    tt_pickle_free(&r.s.pickle);
    tt_snapshot_sites_free(r.s.sites);
    tt_map_free(&r.s.private_pools);
    tt_map_free(&r.open_scopes);
    TT_FREE_EACH(r.s.segments.at, r.s.blocks.at, r.items.at, r.outer.at);
    return status;
}
