#include "writer/name_table.h"

#include <stdio.h>

#include "ring/lanes.h"

/* A device reports a thread's calls some seconds after it has ended. */
enum { REMEMBERED_THREADS = 1 << 14 };

void tt_name_table_free(tt_name_table *l)
{
    for (size_t i = 0; i < l->facts.len; i++)
        free(l->facts.at[i].value);
    free(l->facts.at);
    tt_map_free(&l->fact_by_key);
    tt_map_free(&l->tracks);
    tt_map_free(&l->by_thread);
    tt_map_free(&l->lost_spans);
    free(l->in_lanes.at);
    free(l->thread_of_lane.at);
    tt_names_free(&l->names);
    *l = (tt_name_table){0};
}

void tt_name_table_adopt(tt_name_table *l, uint32_t pid)
{
    l->pid = pid;
    tt_map_clear(&l->tracks);
    tt_map_clear(&l->by_thread);
    l->lane_changes = l->in_lanes.len = l->thread_of_lane.len = 0;
}

const char *tt_name_table_fact(const tt_name_table *l, uint32_t key)
{
    uint32_t index = tt_map_get(&l->fact_by_key, key, 0);
    return index == TT_NONE ? NULL : l->facts.at[index].value;
}

bool tt_name_table_set_fact(tt_name_table *l, uint32_t key, tt_str value)
{
    char *copy = strndup(value.at, value.len);
    uint32_t index = tt_map_get(&l->fact_by_key, key, 0);
    if (index == TT_NONE && copy && key != TT_NONE && TT_RESERVE(l->facts, l->facts.len + 1) &&
        tt_map_put(&l->fact_by_key, key, 0, (uint32_t)l->facts.len)) {
        index = (uint32_t)l->facts.len++;
        l->facts.at[index].value = NULL;
    }
    if (index == TT_NONE || !copy) {
        free(copy);
        return false;
    }
    free(l->facts.at[index].value);
    l->facts.at[index] = (tt_fact){key, ++l->revision, copy};
    return true;
}

static uint32_t intern_number(tt_name_table *l, const char *prefix, unsigned number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%d", prefix, (int)number);
    return tt_names_add_string(&l->names, tt_cstr(text));
}

static uint32_t add_track(tt_name_table *l, tt_ring_context context)
{
    bool named = context.session && context.session < l->names.strings.items.len;
    return tt_names_add_track(&l->names, (tt_track){
                                             .sess = named ? context.session : intern_number(l, "pid", l->pid),
                                             .thread = context.lane ? intern_number(l, "lane ", context.lane)
                                                                    : intern_number(l, "", context.tid),
                                             .label = context.label,
                                             .group = intern_number(l, "", l->pid),
                                         });
}

static bool is_running(const tt_name_table *l, uint32_t thread)
{
    for (size_t lane = 0; lane < l->thread_of_lane.len; lane++)
        if (l->thread_of_lane.at[lane] == thread)
            return true;
    return false;
}

static bool enter_lane(tt_name_table *l, tt_ring_context context)
{
    size_t slot = l->lane_changes % REMEMBERED_THREADS;
    if (!TT_EXTEND(l->thread_of_lane, (size_t)context.lane + 1) || !TT_EXTEND(l->in_lanes, slot + 1))
        return false;
    if (l->thread_of_lane.at[context.lane] == context.tid)
        return true;
    l->thread_of_lane.at[context.lane] = context.tid;
    if (l->lane_changes++ >= REMEMBERED_THREADS && !is_running(l, l->in_lanes.at[slot]))
        tt_map_take(&l->by_thread, l->in_lanes.at[slot], TT_NONE);
    l->in_lanes.at[slot] = context.tid;
    return true;
}

static uint32_t find_track(tt_name_table *l, tt_ring_context context)
{
    /* No thread's id has the top bit. */
    uint64_t key = (context.lane ? 1u << 31 | context.lane : context.tid) | (uint64_t)context.label << 32;
    uint32_t id = tt_map_get(&l->tracks, key, context.session);
    if (id == TT_NONE) {
        id = add_track(l, context);
        if (id == TT_NONE || !tt_map_put(&l->tracks, key, context.session, id))
            return TT_NONE;
    }
    return id;
}

uint32_t tt_name_table_track(tt_name_table *l, tt_ring_context context)
{
    uint32_t id = find_track(l, context);
    if (id == TT_NONE || (context.lane && !enter_lane(l, context)))
        return TT_NONE;
    return tt_map_put(&l->by_thread, context.tid, TT_NONE, id) ? id : TT_NONE;
}

uint32_t tt_name_table_track_about(tt_name_table *l, unsigned kind, uint32_t site, uint32_t thread)
{
    bool on_device = kind >= TT_EV_KERNEL && kind <= TT_EV_DEVICE_NOTE;
    uint32_t device = TT_NONE;
    if (on_device)
        device = site < l->names.sites.items.len ? tt_names_site(&l->names, site)->device : 0;
    uint32_t id = tt_map_get(&l->by_thread, thread, device);
    if (id != TT_NONE)
        return id;
    if (!on_device && l->by_thread.len >= 2 * (size_t)TT_OWN_ROWS)
        return find_track(l, (tt_ring_context){.lane = TT_LAST_LANE});
    id = add_track(l, (tt_ring_context){.tid = thread, .label = on_device ? intern_number(l, "stream ", thread) : 0});
    return id != TT_NONE && tt_map_put(&l->by_thread, thread, device, id) ? id : TT_NONE;
}

/* A span's end goes with its beginning. */
static bool is_nameless(tt_name_table *l, const tt_event *event)
{
    if (event->kind == TT_EV_END)
        return tt_map_take(&l->lost_spans, event->span, 0) != TT_NONE;
    if (event->site < l->names.sites.items.len)
        return false;
    if (tt_begins_span(event->kind))
        tt_map_put(&l->lost_spans, event->span, 0, 0);
    return true;
}

/* The hot path takes ids on trust; here they are checked before anything is indexed by them. */
static bool vet(tt_name_table *l, tt_event *event)
{
    bool is_lost = TT_UNLIKELY(l->lacks_names) && is_nameless(l, event);
    if (TT_UNLIKELY(event->site >= l->names.sites.items.len))
        event->site = event->variant = 0;
    if (TT_UNLIKELY(is_lost || (event->kind == TT_EV_PHASE && event->phase >= l->names.phases.len))) {
        *event = (tt_event){.time = event->time, .track = event->track, .kind = TT_EV_LOST};
        tt_set_value(event, TT_V_LOST, 1);
    }
    if (TT_UNLIKELY(event->track == TT_NONE)) /* A loss before its ring had any event. */
        event->track = tt_name_table_track(l, (tt_ring_context){0});
    return event->track != TT_NONE;
}

bool tt_name_table_describe(tt_name_table *l, tt_log_stream *stream, tt_event *events, size_t count, uint64_t *revision)
{
    bool ok = true;
    for (const tt_fact *fact = l->facts.at; ok && fact < TT_END(l->facts); fact++)
        if (fact->revision > *revision)
            ok = tt_log_stream_meta(stream, tt_names_string(&l->names, fact->key), tt_cstr(fact->value));
    *revision = l->revision;
    for (size_t i = 0; ok && i < count; i++)
        ok = vet(l, &events[i]);
    return ok && tt_log_stream_name(stream, &l->names, events, count);
}
