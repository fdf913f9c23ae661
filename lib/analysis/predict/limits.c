#include "analysis/predict/limits.h"

#include "base/c_locale.h"
#include "core/attribute.h"
#include "util/arrays.h"

/* A driver refuses some requests that what it calls free would hold. */
#define UNUSABLE (64 * TT_MIB)

typedef struct {
    tt_limits *limits;
    tt_replay replay;
    int64_t device_free; /* Plus one, from the counter just before a failed request. */
} finder;

/* At a failed request, the allocator had all of the device that it could, but for what the device says was free. */
static void see_failure(const finder *f, const tt_allocator *a, int64_t request, tt_bounds *bounds)
{
    const tt_conf *conf = tt_allocator_conf(&f->replay.allocators, a);
    int64_t device_free = f->device_free - 1, segment = tt_segment_size(conf, request);
    int64_t reserved = TT_MIN(a->reserved, TT_MOST_BYTES);
    bounds->capacity = TT_MAX(bounds->capacity, (reserved + device_free) & -TT_MIB);
    bool had_room = a->is_cached && device_free >= segment + tt_large_segment(conf) + UNUSABLE;
    if (had_room && (!bounds->most_limit || reserved + segment <= bounds->most_limit))
        bounds->most_limit = reserved + segment - 1;
}

static int64_t bounded(int64_t bytes)
{
    return TT_MIN(TT_MAX(bytes, 0), TT_MOST_BYTES);
}

static tt_status see(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    finder *f = context;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_site *named = tt_names_site(&q->trace->names, event->site);
        uint32_t process = q->trace->names.tracks.at[event->track].process;
        TT_NEED(tt_replay_see(&f->replay, event, &batch.contexts[i]), err);
        if (event->kind == TT_EV_COUNTER && tt_str_equal(tt_trace_string(q->trace, named->name), TT_STR("device_free")))
            f->device_free = bounded(event->value[TT_V_INTEGER]) + 1;
        if (event->kind != TT_EV_SEGMENT_ALLOC && (event->kind != TT_EV_REQUEST_FAILED || !f->device_free))
            continue;
        const tt_memory_site *site = tt_memory_site_of(&f->replay.allocators, event->site, process);
        uint32_t index =
            TT_FIND_OR_PUSH(f->limits->index, tt_allocator_key(named), process, f->limits->all, (tt_bounds){0});
        TT_NEED(site && index != TT_NONE, err);
        const tt_allocator *a = &f->replay.allocators.all.at[site->allocator];
        tt_bounds *bounds = &f->limits->all.at[index];
        bounds->least_limit = TT_MAX(bounds->least_limit, a->reserved);
        if (event->kind == TT_EV_REQUEST_FAILED) {
            see_failure(f, a, bounded(event->value[TT_V_REQUEST]), bounds);
            f->device_free = 0;
        }
    }
    return TT_OK;
}

tt_status tt_limits_find(tt_limits *limits, tt_query *q, tt_needs needs, tt_error *err)
{
    if (!tt_trace_has(q->trace, TT_EV_REQUEST_FAILED) || !tt_trace_has(q->trace, TT_EV_SEGMENT_ALLOC))
        return TT_OK;
    finder f = {.limits = limits};
    tt_observer observer = {.update = see, .state = &f, .query = q, .needs = needs};
    tt_status status = tt_replay_init(&f.replay, q, false) ? tt_pass_run(&observer, 1, err) : tt_no_memory(err);
    tt_replay_free(&f.replay);
    return status;
}

/* From a fact such as "cuda:0": "NVIDIA H100, 85031714816 bytes". Otherwise 0. */
static int64_t device_size(const tt_source *source, tt_str device)
{
    const char *comma = strrchr(tt_source_meta(source, device).at, ',');
    char *unit = NULL;
    int64_t bytes = comma ? strtoll(comma + 1, &unit, 10) : 0;
    return bytes > 0 && bytes <= TT_MOST_BYTES && strcmp(unit, " bytes") == 0 ? bytes : 0;
}

tt_bounds tt_limits_of(const tt_limits *limits, const tt_source *source, uint64_t key, tt_str device)
{
    uint32_t index = tt_map_get(&limits->index, key, source->index);
    tt_bounds bounds = index == TT_NONE ? (tt_bounds){0} : limits->all.at[index];
    if (!bounds.capacity)
        bounds.capacity = device_size(source, device);
    /* An expandable segment can pass the limit by part of a page. More means that the limit changed, who knows when. */
    if (bounds.least_limit > bounds.most_limit + 20 * TT_MIB)
        bounds.most_limit = 0;
    bounds.least_limit = TT_MIN(bounds.least_limit, bounds.most_limit);
    return bounds;
}

int64_t tt_limit_of_mark(const tt_trace *trace, uint32_t site, uint32_t process)
{
    tt_str json = tt_attribute_json(&trace->names, site, TT_STR("memory_fraction"));
    tt_str device = tt_trace_string(trace, tt_names_site(&trace->names, site)->device);
    int64_t size = device_size(trace->sources.at[process], device);
    double fraction = json.len ? strtod_l(json.at, NULL, tt_c_locale()) : 1;
    return size && fraction >= 0 && fraction < 1 ? TT_MAX((int64_t)(fraction * (double)size + 0.5), 1) : 0;
}

void tt_limits_free(tt_limits *limits)
{
    tt_map_free(&limits->index);
    free(limits->all.at);
}
