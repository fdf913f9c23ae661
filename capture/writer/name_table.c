#include "writer/name_table.h"

#include <stdio.h>

#include "ring/lanes.h"

/* A device reports a thread's calls some seconds after it has ended. */
enum { REMEMBERED_THREADS = 1 << 14 };

void tt_name_table_free(tt_name_table *table)
{
    for (size_t i = 0; i < table->facts.len; i++)
        free(table->facts.at[i].value);
    free(table->facts.at);
    tt_map_free(&table->fact_by_key);
    tt_map_free(&table->tracks);
    tt_map_free(&table->by_thread);
    tt_map_free(&table->lost_spans);
    free(table->in_lanes.at);
    free(table->thread_of_lane.at);
    tt_names_free(&table->names);
    *table = (tt_name_table){0};
}

void tt_name_table_adopt(tt_name_table *table, uint32_t pid)
{
    table->pid = pid;
    tt_map_clear(&table->tracks);
    tt_map_clear(&table->by_thread);
    table->lane_changes = table->in_lanes.len = table->thread_of_lane.len = 0;
}

const char *tt_name_table_fact(const tt_name_table *table, uint32_t key)
{
    uint32_t index = tt_map_get(&table->fact_by_key, key, 0);
    return index == TT_NONE ? NULL : table->facts.at[index].value;
}

bool tt_name_table_set_fact(tt_name_table *table, uint32_t key, tt_str value)
{
    char *copy = strndup(value.at, value.len);
    uint32_t index = tt_map_get(&table->fact_by_key, key, 0);
    if (index == TT_NONE && copy && key != TT_NONE && TT_RESERVE(table->facts, table->facts.len + 1) &&
        tt_map_put(&table->fact_by_key, key, 0, (uint32_t)table->facts.len)) {
        index = (uint32_t)table->facts.len++;
        table->facts.at[index].value = NULL;
    }
    if (index == TT_NONE || !copy) {
        free(copy);
        return false;
    }
    free(table->facts.at[index].value);
    table->facts.at[index] = (tt_fact){key, ++table->revision, copy};
    return true;
}

static uint32_t intern_number(tt_name_table *table, const char *prefix, unsigned number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%d", prefix, (int)number);
    return tt_names_add_string(&table->names, tt_cstr(text));
}

static uint32_t add_track(tt_name_table *table, tt_ring_context context)
{
    bool named = context.session && context.session < table->names.strings.items.len;
    return tt_names_add_track(&table->names,
                              (tt_track){
                                  .sess = named ? context.session : intern_number(table, "pid", table->pid),
                                  .thread = context.lane ? intern_number(table, "lane ", context.lane)
                                                         : intern_number(table, "", context.tid),
                                  .label = context.label,
                                  .group = intern_number(table, "", table->pid),
                              });
}

static bool is_running(const tt_name_table *table, uint32_t thread)
{
    for (size_t lane = 0; lane < table->thread_of_lane.len; lane++)
        if (table->thread_of_lane.at[lane] == thread)
            return true;
    return false;
}

static bool enter_lane(tt_name_table *table, tt_ring_context context)
{
    size_t slot = table->lane_changes % REMEMBERED_THREADS;
    if (!TT_EXTEND(table->thread_of_lane, (size_t)context.lane + 1) || !TT_EXTEND(table->in_lanes, slot + 1))
        return false;
    if (table->thread_of_lane.at[context.lane] == context.tid)
        return true;
    table->thread_of_lane.at[context.lane] = context.tid;
    if (table->lane_changes++ >= REMEMBERED_THREADS && !is_running(table, table->in_lanes.at[slot]))
        tt_map_take(&table->by_thread, table->in_lanes.at[slot], TT_NONE);
    table->in_lanes.at[slot] = context.tid;
    return true;
}

static uint32_t find_track(tt_name_table *table, tt_ring_context context)
{
    /* No thread's id has the top bit. */
    uint64_t key = (context.lane ? 1u << 31 | context.lane : context.tid) | (uint64_t)context.label << 32;
    uint32_t id = tt_map_get(&table->tracks, key, context.session);
    if (id == TT_NONE) {
        id = add_track(table, context);
        if (id == TT_NONE || !tt_map_put(&table->tracks, key, context.session, id))
            return TT_NONE;
    }
    return id;
}

uint32_t tt_name_table_track(tt_name_table *table, tt_ring_context context)
{
    uint32_t id = find_track(table, context);
    if (id == TT_NONE || (context.lane && !enter_lane(table, context)))
        return TT_NONE;
    return tt_map_put(&table->by_thread, context.tid, TT_NONE, id) ? id : TT_NONE;
}

uint32_t tt_name_table_track_about(tt_name_table *table, unsigned kind, uint32_t site, uint32_t thread)
{
    bool on_device = kind >= TT_EV_KERNEL && kind <= TT_EV_DEVICE_NOTE;
    uint32_t device = TT_NONE;
    if (on_device)
        device = site < table->names.sites.items.len ? tt_names_site(&table->names, site)->device : 0;
    uint32_t id = tt_map_get(&table->by_thread, thread, device);
    if (id != TT_NONE)
        return id;
    if (!on_device && table->by_thread.len >= 2 * (size_t)TT_OWN_ROWS)
        return find_track(table, (tt_ring_context){.lane = TT_LAST_LANE});
    id = add_track(table,
                   (tt_ring_context){.tid = thread, .label = on_device ? intern_number(table, "stream ", thread) : 0});
    return id != TT_NONE && tt_map_put(&table->by_thread, thread, device, id) ? id : TT_NONE;
}

/* A span's end goes with its beginning. */
static bool is_nameless(tt_name_table *table, const tt_event *event)
{
    if (event->kind == TT_EV_END)
        return tt_map_take(&table->lost_spans, event->span, 0) != TT_NONE;
    if (event->site < table->names.sites.items.len)
        return false;
    if (tt_begins_span(event->kind))
        tt_map_put(&table->lost_spans, event->span, 0, 0);
    return true;
}

/* The hot path takes ids on trust; here they are checked before anything is indexed by them. */
static bool vet(tt_name_table *table, tt_event *event)
{
    bool is_lost = TT_UNLIKELY(table->lacks_names) && is_nameless(table, event);
    if (TT_UNLIKELY(event->site >= table->names.sites.items.len))
        event->site = event->variant = 0;
    if (TT_UNLIKELY(is_lost || (event->kind == TT_EV_PHASE && event->phase >= table->names.phases.len))) {
        *event = (tt_event){.time = event->time, .track = event->track, .kind = TT_EV_LOST};
        tt_set_value(event, TT_V_LOST, 1);
    }
    if (TT_UNLIKELY(event->track == TT_NONE)) /* A loss before its ring had any event. */
        event->track = tt_name_table_track(table, (tt_ring_context){0});
    return event->track != TT_NONE;
}

bool tt_name_table_describe(tt_name_table *table, tt_log_stream *stream, tt_event *events, size_t count,
                            uint64_t *revision)
{
    bool ok = true;
    for (const tt_fact *fact = table->facts.at; ok && fact < TT_END(table->facts); fact++)
        if (fact->revision > *revision)
            ok = tt_log_stream_meta(stream, tt_names_string(&table->names, fact->key), tt_cstr(fact->value));
    *revision = table->revision;
    for (size_t i = 0; ok && i < count; i++)
        ok = vet(table, &events[i]);
    return ok && tt_log_stream_name(stream, &table->names, events, count);
}
