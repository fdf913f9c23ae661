/* Perfetto's protobuf trace: track events with interned names. The numbers are the fields' in perfetto_trace.proto. */
#include "base/bytes.h"
#include "core/attribute.h"
#include "util/arrays.h"
#include "views/export/scene.h"

enum { PACKET = 1 };
enum { TIMESTAMP = 8, SEQUENCE = 10, TRACK_EVENT = 11, INTERNED = 12, SEQUENCE_FLAGS = 13, TRACK = 60 };
enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { UUID = 1, TRACK_NAME = 2, PROCESS = 3, THREAD = 4, PARENT = 5, COUNTER = 8 };
enum { PID = 1, TID = 2, THREAD_NAME = 5, PROCESS_NAME = 6, UNIT = 3, BYTES = 3 };
enum { CATEGORY = 3, ANNOTATION = 4, TYPE = 9, NAME = 10, ON_TRACK = 11, INTEGER = 30, REAL = 44, FLOW = 47 };
enum { BEGINS = 1, ENDS = 2, INSTANT = 3, VALUE = 4 };
enum { KEY = 1, INTEGER_VALUE = 4, TEXT_VALUE = 17 };
/* The tables of interned text, and their fields. */
enum { CATEGORIES, NAMES, KEYS, TEXTS, TABLES };
static const unsigned table_fields[TABLES] = {1, 2, 3, 29};
/* Threads are numbered above any process. */
enum { FIRST_TID = 1 << 20 };

typedef struct {
    tt_interner tables[TABLES], counters;
    tt_buf packet, event, interned, part, text;
    tt_interner sites;        /* The encoded name and annotations of each site. */
    TT_VEC(uint32_t) of_site; /* By site: its place in `sites`, plus one. */
} perfetto;

static void add_int(tt_buf *out, unsigned field, uint64_t value)
{
    tt_buf_varint(out, field << 3);
    tt_buf_varint(out, value);
}

static void add_word(tt_buf *out, unsigned field, uint64_t value)
{
    tt_buf_varint(out, field << 3 | 1);
    tt_buf_add(out, &value, sizeof value);
}

static void add_text(tt_buf *out, unsigned field, tt_str text)
{
    tt_buf_varint(out, field << 3 | 2);
    tt_buf_varint(out, text.len);
    tt_buf_str(out, text);
}

/* Leaves `message` empty. */
static void move_message(tt_buf *out, unsigned field, tt_buf *message)
{
    add_text(out, field, tt_buf_view(message));
    out->failed |= message->failed;
    message->len = 0;
}

static void end_packet(tt_scene *s, unsigned flags)
{
    perfetto *p = s->state;
    add_int(&p->packet, SEQUENCE, 1);
    add_int(&p->packet, SEQUENCE_FLAGS, flags);
    move_message(&s->out, PACKET, &p->packet);
}

static uint64_t intern(tt_scene *s, unsigned table, tt_str text)
{
    perfetto *p = s->state;
    size_t known = p->tables[table].items.len;
    uint64_t id = tt_intern(&p->tables[table], text);
    s->failed |= id == TT_NONE;
    if (id == known) {
        add_int(&p->part, 1, id + 1);
        add_text(&p->part, 2, text);
        move_message(&p->interned, table_fields[table], &p->part);
    }
    return id + 1;
}

static uint64_t uuid_of(unsigned kind, uint32_t index)
{
    return (uint64_t)index << 2 | (kind == PROCESS ? 1 : kind == THREAD ? 2 : 3);
}

static void start(tt_scene *s)
{
    end_packet(s, STATE_CLEARED);
}

static void end_track(tt_scene *s, unsigned kind, uint32_t index)
{
    perfetto *p = s->state;
    add_int(&p->event, UUID, uuid_of(kind, index));
    move_message(&p->event, kind, &p->part);
    move_message(&p->packet, TRACK, &p->event);
    end_packet(s, 0);
}

static void add_group(tt_scene *s, uint32_t group)
{
    perfetto *p = s->state;
    add_int(&p->part, PID, group + 1);
    add_text(&p->part, PROCESS_NAME, tt_group_name(s, group));
    end_track(s, PROCESS, group);
}

static void add_lane(tt_scene *s, uint32_t lane)
{
    perfetto *p = s->state;
    add_int(&p->part, PID, s->lanes.at[lane].group + 1);
    add_int(&p->part, TID, FIRST_TID + lane);
    add_text(&p->part, THREAD_NAME, tt_lane_name(s, lane));
    end_track(s, THREAD, lane);
}

static void end_event(tt_scene *s, unsigned type, uint64_t track, int64_t time)
{
    perfetto *p = s->state;
    add_int(&p->event, TYPE, type);
    add_int(&p->event, ON_TRACK, track);
    /* From the trace's start: a viewer's script has only 53 bits, and no time may be negative. */
    add_int(&p->packet, TIMESTAMP, (uint64_t)TT_MAX(time - s->query.trace->first_time, 0));
    if (p->interned.len)
        move_message(&p->packet, INTERNED, &p->interned);
    move_message(&p->packet, TRACK_EVENT, &p->event);
    end_packet(s, NEEDS_STATE);
}

static void annotate(tt_scene *s, tt_str key, unsigned field, uint64_t value)
{
    perfetto *p = s->state;
    uint64_t id = intern(s, KEYS, key);
    add_int(&p->part, KEY, id);
    add_int(&p->part, field, value);
    move_message(&p->event, ANNOTATION, &p->part);
}

/* `event` is empty before this. */
static void add_attributes(tt_scene *s, uint32_t id)
{
    perfetto *p = s->state;
    const tt_trace *trace = s->query.trace;
    s->failed |= !TT_EXTEND(p->of_site, (size_t)id + 1);
    if (s->failed)
        return;
    if (p->of_site.at[id]) {
        tt_buf_str(&p->event, tt_intern_get(&p->sites, p->of_site.at[id] - 1));
        return;
    }
    const tt_site *site = tt_names_site(&trace->names, id);
    for (const tt_attr *attr = tt_site_attrs(site); attr < tt_site_attrs(site) + site->attr_count; attr++) {
        tt_str key = tt_trace_string(trace, attr->key);
        p->text.len = 0;
        tt_attribute_text(&p->text, &trace->names, id, key);
        if (key.len && !tt_str_equal(key, TT_STR("source")))
            annotate(s, key, TEXT_VALUE, intern(s, TEXTS, tt_buf_view(&p->text)));
    }
    if (site->type)
        annotate(s, TT_STR("type"), TEXT_VALUE, intern(s, TEXTS, tt_trace_string(trace, site->type)));
    s->failed |= !(p->of_site.at[id] = tt_intern(&p->sites, tt_buf_view(&p->event)) + 1) || p->text.failed;
}

static void describe(tt_scene *s, const tt_item *item)
{
    perfetto *p = s->state;
    add_attributes(s, item->site);
    for (unsigned slot = 0; slot < TT_VALUES; slot++)
        if (tt_item_value_name(item, slot))
            annotate(s, tt_cstr(tt_item_value_name(item, slot)), INTEGER_VALUE, (uint64_t)item->value[slot]);
    if (item->has & TT_HAS_STEP)
        annotate(s, TT_STR("in step"), INTEGER_VALUE, (uint64_t)item->step);
    if (item->is_unfinished)
        annotate(s, TT_STR("unfinished"), INTEGER_VALUE, 1);
    add_int(&p->event, NAME, intern(s, NAMES, tt_item_name(s, item)));
    add_int(&p->event, CATEGORY, intern(s, CATEGORIES, tt_cstr(tt_item_category(item))));
}

static uint32_t begin(tt_scene *s, uint32_t lane, const tt_item *slice)
{
    describe(s, slice);
    if (tt_arrow_of(s, slice))
        add_word(&((perfetto *)s->state)->event, FLOW, slice->launch);
    end_event(s, BEGINS, uuid_of(THREAD, lane), slice->time);
    return 0;
}

static void end(tt_scene *s, uint32_t lane, const tt_open_slice *slice)
{
    end_event(s, ENDS, uuid_of(THREAD, lane), slice->end);
}

static void instant(tt_scene *s, uint32_t lane, const tt_item *item)
{
    describe(s, item);
    end_event(s, INSTANT, uuid_of(THREAD, lane), item->time);
}

static void counter(tt_scene *s, uint32_t group, const tt_item *item)
{
    perfetto *p = s->state;
    tt_str name = tt_item_name(s, item);
    size_t known = p->counters.items.len;
    p->text.len = 0;
    tt_buf_add(&p->text, &group, sizeof group);
    tt_buf_str(&p->text, name);
    uint32_t index = tt_intern(&p->counters, tt_buf_view(&p->text));
    s->failed |= index == TT_NONE || p->text.failed;
    if (index == known) {
        add_text(&p->event, TRACK_NAME, name);
        add_int(&p->event, PARENT, uuid_of(PROCESS, group));
        if (item->kind != TT_EV_COUNTER)
            add_int(&p->part, UNIT, BYTES);
        end_track(s, COUNTER, index);
    }
    if (item->kind == TT_EV_COUNTER && !(item->has >> TT_V_INTEGER & 1))
        add_word(&p->event, REAL, (uint64_t)item->value[TT_V_REAL]);
    else
        add_int(&p->event, INTEGER, (uint64_t)item->value[0]);
    end_event(s, VALUE, uuid_of(COUNTER, index), item->time);
}

static void release(void *state)
{
    perfetto *p = state;
    for (size_t i = 0; i < TABLES; i++)
        tt_interner_free(&p->tables[i]);
    tt_interner_free(&p->counters);
    tt_interner_free(&p->sites);
    TT_FREE_EACH(p->packet.at, p->event.at, p->interned.at, p->part.at, p->text.at, p->of_site.at);
}

const tt_scene_writer tt_perfetto_writer = {
    .state_size = sizeof(perfetto),
    .start = start,
    .group = add_group,
    .lane = add_lane,
    .begin = begin,
    .end = end,
    .instant = instant,
    .counter = counter,
    .release = release,
};
