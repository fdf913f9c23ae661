#include "writer/collector.h"

#include <inttypes.h>
#include <stdio.h>

#include "writer/drain.h"
#include "writer/open_frames.h"
#include "writer/open_steps.h"
#include "writer/step_filter.h"

enum { BATCH = 512 };
/* The bytes of variants at which the block is written and they are forgotten, and those that a block can hold. */
enum { ENOUGH_VARIANTS = 2 << 20, MOST_VARIANTS = TT_MAX_BLOCK / 2 };

/* Kinds that need more than copying into the block. */
static const uint64_t special_kinds =
    TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END) | TT_KIND_BIT(TT_EV_SAMPLE) |
    TT_KIND_BIT(TT_RING_PAST) | TT_KIND_BIT(TT_RING_PAUSE) | TT_KIND_BIT(TT_RING_GATE) | TT_KIND_BIT(TT_RING_CANCEL) |
    TT_KIND_BIT(TT_RING_LASTING_MARK) | TT_KIND_BIT(TT_RING_RENUMBER);

struct tt_collector {
    tt_drain drain;
    tt_moment now;
    const tt_collector *leader;
    tt_orders orders;
    bool is_gated, is_held; /* Why events are unwanted: by the process's choice of steps, or by an order. */
    int64_t followed;       /* The tick up to which the leader's choice has been looked at. */
    tt_open_steps open;
    tt_open_frames frames;
    TT_VEC(uint32_t) session_of_track;
    tt_step_filter filter;
    TT_VEC(uint32_t) allocator_of_site; /* Each site's allocator, counted from 1; 0 until it is known. */
    tt_map allocators;
    tt_collector_counts tally;
    /* Large, and touched only as far as they are used. */
    tt_history history;
    tt_event batch[BATCH];
    tt_block_builder builder;
};

static uint32_t track_of(void *owner, tt_ring_context context)
{
    tt_collector *c = owner;
    tt_name_table *name_table = tt_block_builder_hold(&c->builder, &context);
    if (!name_table)
        return TT_NONE;
    uint32_t track = tt_name_table_track(name_table, context);
    if (track != TT_NONE && TT_EXTEND(c->session_of_track, (size_t)track + 1))
        c->session_of_track.at[track] = context.session;
    tt_block_builder_release(&c->builder);
    return track;
}

static uint32_t variant_of(void *owner, tt_str text)
{
    tt_interner *variants = &((tt_collector *)owner)->builder.variants;
    return variants->bytes.len + text.len <= MOST_VARIANTS ? tt_intern(variants, text) + 1 : 0;
}

tt_collector *tt_collector_new(tt_collector_source source, tt_log_writer *writer, tt_timeline start, bool narrow)
{
    tt_collector *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->builder.source = source;
    c->builder.timeline = start;
    c->drain = (tt_drain){.track_of = track_of, .variant_of = variant_of, .owner = c, .floor = start.last.tick};
    c->followed = start.last.tick;
    c->now = (tt_moment){.tick = INT64_MIN, .steps = TT_NO_STEPS, .unwanted = narrow};
    c->frames.hidden = c->is_gated = narrow;
    tt_history_add(&c->history, c->now);
    c->builder.stream = tt_log_stream_new(writer);
    if (c->builder.stream && tt_log_stream_meta(c->builder.stream, TT_STR("tt.format"), TT_STR("capture")) &&
        tt_log_stream_meta(c->builder.stream, TT_STR("tt.digits"), TT_STR("9")))
        return c;
    tt_collector_free(c);
    return NULL;
}

void tt_collector_follow(tt_collector *c, const tt_collector *leader)
{
    c->leader = c->tally.has_steps ? NULL : leader;
}

/* The process has shown steps of its own. */
static void lead(tt_collector *c)
{
    c->tally.has_steps = true;
    c->leader = NULL;
}

static const tt_history *gate_of(const tt_collector *c)
{
    while (c->leader)
        c = c->leader;
    return &c->history;
}

static bool write_block(tt_collector *c, int64_t until)
{
    c->drain.floor = TT_MAX(c->drain.floor, until);
    /* The last block has no late spans, and may outlast the leader. */
    return tt_block_builder_write(&c->builder, until, &c->history, c->builder.late.spans.len ? gate_of(c) : NULL);
}

static bool keep(tt_collector *c, const tt_event *event)
{
    c->builder.block[c->builder.count++] = *event;
    return c->builder.count < TT_MAX_BLOCK_EVENTS || write_block(c, event->time);
}

static bool keep_held(tt_collector *c, const tt_event *held, size_t count, int64_t time)
{
    for (size_t i = 0; i < count; i++) {
        tt_event event = held[i];
        event.time = time;
        if (tt_is_memory(event.kind))
            event.span = 0;
        if (!keep(c, &event))
            return false;
    }
    return true;
}

static bool release_held(tt_collector *c, int64_t time)
{
    tt_step_filter *s = &c->filter;
    if (!s->segments.len && !s->blocks.len)
        return true;
    bool ok = keep_held(c, s->segments.at, s->segments.len, time) && keep_held(c, s->blocks.at, s->blocks.len, time);
    tt_step_filter_clear(s);
    return ok;
}

/* Frames begin after the blocks that were kept back, which are none of their lines' doing. */
static bool follow_recording(tt_collector *c, bool unwanted, int64_t time)
{
    bool hidden = unwanted || c->now.paused;
    if (!unwanted && !release_held(c, time))
        return false;
    if (hidden == c->frames.hidden)
        return true;
    tt_open_frames_hide(&c->frames, hidden, time);
    return keep_held(c, c->frames.edges.at, c->frames.edges.len, time);
}

/* A helper's memory and lines count just while its leader's steps are wanted, even if it sleeps through them. */
static bool follow_leader(tt_collector *c, int64_t until)
{
    int64_t tick = c->followed;
    c->followed = until;
    if (!c->leader || !(c->filter.segments.len || c->filter.blocks.len || c->frames.track_of_span.len))
        return true;
    for (bool wanted = !tt_history_at(gate_of(c), tick)->unwanted; tt_history_find(gate_of(c), wanted, &tick, until);
         wanted = !wanted) {
        c->drain.floor = TT_MAX(c->drain.floor, tick);
        if (!follow_recording(c, !wanted, tick))
            return false;
    }
    return true;
}

static bool is_unwanted(const tt_collector *c, int64_t time)
{
    return c->leader ? tt_history_at(gate_of(c), time)->unwanted : c->now.unwanted;
}

/* A number that the names of one allocator share, or TT_NONE when memory runs out. */
static uint32_t allocator_of(tt_collector *c, uint32_t site)
{
    if (site < c->allocator_of_site.len && c->allocator_of_site.at[site])
        return c->allocator_of_site.at[site];
    tt_name_table *name_table = tt_block_builder_hold(&c->builder, NULL);
    if (!name_table)
        return TT_NONE;
    if (site >= name_table->names.sites.items.len)
        site = 0;
    uint64_t key = tt_allocator_key(tt_names_site(&name_table->names, site));
    tt_block_builder_release(&c->builder);
    uint32_t number = tt_map_get(&c->allocators, key, 0);
    if (number == TT_NONE) {
        number = (uint32_t)c->allocators.len + 1;
        if (!tt_map_put(&c->allocators, key, 0, number))
            return TT_NONE;
    }
    if (!TT_EXTEND(c->allocator_of_site, (size_t)site + 1))
        return TT_NONE;
    c->allocator_of_site.at[site] = number;
    return number;
}

static bool place_sample(tt_collector *c, tt_event *sample)
{
    tt_name_table *name_table = tt_block_builder_hold(&c->builder, NULL);
    if (!name_table)
        return false;
    sample->track = tt_name_table_track_about(name_table, sample->kind, 0, (uint32_t)sample->value[TT_RING_THREAD]);
    sample->has &= (uint8_t) ~(1u << TT_RING_THREAD);
    tt_block_builder_release(&c->builder);
    return true;
}

static void remember(tt_collector *c, int64_t time)
{
    c->now.tick = time;
    tt_history_add(&c->history, c->now);
}

/* What comes back when events are wanted again waits for the next of them, so as to be in its step. */
static bool settle_wanted(tt_collector *c, int64_t time)
{
    c->now.unwanted = c->is_gated || c->is_held;
    remember(c, time);
    return !c->now.unwanted || c->leader || follow_recording(c, true, time);
}

static bool hold(tt_collector *c, bool held, int64_t time)
{
    if (held == c->is_held)
        return true;
    c->is_held = held;
    return settle_wanted(c, time);
}

static bool announce_keeping(tt_collector *c, const tt_event *start)
{
    tt_name_table *name_table = tt_block_builder_hold(&c->builder, NULL);
    if (!name_table)
        return false;
    tt_site site = {.name = tt_intern_find(&name_table->names.strings, TT_STR(TT_KEEP_COUNTER))};
    tt_event counter = {.time = start->time,
                        .site = tt_intern_find(&name_table->names.sites, (tt_str){(const char *)&site, sizeof site}),
                        .track = start->track,
                        .kind = TT_EV_COUNTER};
    tt_block_builder_release(&c->builder);
    tt_set_value(&counter, TT_V_INTEGER, (int64_t)c->orders.to_keep);
    c->orders.is_announced = true;
    return counter.site == TT_NONE || keep(c, &counter);
}

/* Orders take effect at the edges of main steps, so that those that are recorded are whole. */
static bool take_start(tt_collector *c, const tt_event *start)
{
    lead(c);
    if (!hold(c, tt_orders_hold(&c->orders), start->time))
        return false;
    if (!c->orders.to_keep || c->is_gated)
        return true;
    bool ok = c->orders.is_announced || announce_keeping(c, start);
    c->orders.to_keep--;
    return ok;
}

static bool cancel_step(tt_collector *c, int64_t step)
{
    if (!tt_open_steps_cancel(&c->open, step))
        return true;
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, step);
    c->tally.steps--;
    return tt_log_stream_meta(c->builder.stream, TT_STR("tt.cancelled"), tt_cstr(number));
}

static bool renumber(tt_collector *c, const tt_event *order)
{
    char numbers[72];
    snprintf(numbers, sizeof numbers, "%" PRId64 " %" PRId64 " %d", order->step, order->value[0],
             (int16_t)order->phase);
    return tt_log_stream_meta(c->builder.stream, TT_STR("tt.renumber"), tt_cstr(numbers));
}

static bool see_mark(tt_collector *c, const tt_event *mark)
{
    uint32_t session = mark->track < c->session_of_track.len ? c->session_of_track.at[mark->track] : 0;
    if (!tt_open_steps_see(&c->open, mark, session))
        return false;
    if (mark->kind == TT_EV_ITER_START) {
        if (!tt_is_auxiliary(mark))
            c->tally.steps++;
        c->now.steps = tt_open_steps_range(&c->open);
        remember(c, mark->time);
    }
    return true;
}

static bool take_event(tt_collector *c, tt_event *event)
{
    /* The frames that a step's start brings back belong in that step. */
    bool unwanted = is_unwanted(c, event->time), starts_step = event->kind == TT_EV_ITER_START;
    if (!starts_step && !follow_recording(c, unwanted, event->time))
        return false;
    if (tt_open_frames_see(&c->frames, event))
        return c->frames.hidden || keep(c, event);
    if (unwanted) {
        uint32_t allocator = tt_is_memory(event->kind) ? allocator_of(c, event->site) : 0;
        if (!tt_step_filter_passes(&c->filter, event, allocator))
            return !c->filter.failed && allocator != TT_NONE;
    } else if (!release_held(c, event->time)) {
        return false;
    } else if (event->kind == TT_EV_END && tt_step_filter_drops_end(&c->filter, event)) {
        return true;
    }
    if ((event->kind == TT_EV_ITER_END || (starts_step && event->has & TT_HAS_STEP)) && !see_mark(c, event))
        return false;
    return (event->kind != TT_EV_SAMPLE || place_sample(c, event)) && keep(c, event) &&
           (!starts_step || follow_recording(c, unwanted, event->time));
}

static bool take(tt_collector *c, tt_event *event)
{
    if (!follow_leader(c, event->time))
        return false;
    switch (event->kind) {
    case TT_RING_PAST:
        return TT_PUSH(c->builder.late.spans, *event) &&
               (c->builder.late.spans.len < TT_MOST_LATE_SPANS || write_block(c, event->time));
    case TT_RING_PAUSE:
        c->now.paused = event->phase;
        remember(c, event->time);
        return follow_recording(c, is_unwanted(c, event->time), event->time);
    case TT_RING_GATE:
        lead(c);
        c->is_gated = event->phase;
        c->tally.unwanted_steps += event->phase;
        return settle_wanted(c, event->time);
    case TT_EV_ITER_START:
        return (tt_is_auxiliary(event) || take_start(c, event)) && take_event(c, event);
    case TT_EV_ITER_END:
        return take_event(c, event) &&
               (!tt_orders_hold(&c->orders) || tt_open_steps_have_main(&c->open) || hold(c, true, event->time));
    case TT_RING_LASTING_MARK:
        event->kind = TT_EV_MARK;
        return follow_recording(c, is_unwanted(c, event->time), event->time) && keep(c, event);
    case TT_RING_CANCEL:
        return cancel_step(c, event->step);
    case TT_RING_RENUMBER:
        return renumber(c, event);
    default:
        return take_event(c, event);
    }
}

/* Events are read straight into the block, and taken out again from the first that cannot simply stay. */
static bool take_batch(tt_collector *c, size_t count)
{
    const tt_step_filter *s = &c->filter;
    tt_event *events = c->builder.block + c->builder.count;
    uint64_t special = special_kinds;
    if (c->leader || c->now.unwanted || c->frames.hidden || s->blocks.len || s->segments.len)
        special = UINT64_MAX;
    else if (s->dropped_spans.len)
        special |= TT_KIND_BIT(TT_EV_END);
    size_t plain = 0;
    for (; plain < count && !(special >> events[plain].kind & 1); plain++)
        if (c->frames.track_of_span.len || events[plain].kind == TT_EV_FRAME)
            tt_open_frames_see(&c->frames, &events[plain]);
    memcpy(c->batch, events + plain, (count - plain) * sizeof *events);
    c->builder.count += plain;
    for (size_t i = 0; i < count - plain; i++)
        if (!take(c, &c->batch[i]))
            return false;
    return !c->frames.failed && (c->builder.count < TT_MAX_BLOCK_EVENTS || write_block(c, c->drain.floor));
}

/* Between batches, when only the block has events that refer to them. */
static bool forget_variants(tt_collector *c)
{
    if (c->builder.variants.bytes.len < ENOUGH_VARIANTS)
        return true;
    bool ok = write_block(c, c->drain.floor);
    tt_interner_free(&c->builder.variants);
    return ok;
}

bool tt_collector_run(tt_collector *c, int64_t watermark, bool all)
{
    tt_drain *drain = &c->drain;
    if (tt_ticks_boundary() < drain->floor) { /* A suspended machine may come back with its counter reset. */
        if (!write_block(c, drain->floor) || (c->builder.count && !write_block(c, drain->floor)))
            return false;
        tt_timeline_restart(&c->builder.timeline);
        drain->floor = c->builder.timeline.last.tick;
    }
    uint64_t capacity;
    for (tt_ring *ring; (ring = c->builder.source.ring_at(c->builder.source.owner, drain->cursors.len, &capacity));)
        if (!tt_drain_add(drain, ring, capacity))
            return false;
    tt_drain_begin(drain, watermark);
    for (size_t room = 0, count = 0; count == room;) {
        room = TT_MIN(TT_MAX_BLOCK_EVENTS - c->builder.count, BATCH);
        count = tt_drain_read(drain, c->builder.block + c->builder.count, room);
        if (!take_batch(c, count) || !forget_variants(c))
            return false;
    }
    int64_t until = TT_MAX(watermark, drain->floor);
    return follow_leader(c, until) && (!all || (write_block(c, until) && (!c->builder.count || write_block(c, until))));
}

bool tt_collector_lose(tt_collector *c, uint64_t events)
{
    tt_event loss = {.time = c->drain.floor, .track = TT_NONE, .kind = TT_EV_LOST};
    tt_set_value(&loss, TT_V_LOST, (int64_t)events);
    return !events || keep(c, &loss);
}

bool tt_collector_cancel_open_step(tt_collector *c)
{
    return c->open.len != 1 || cancel_step(c, c->open.at[0].step);
}

bool tt_collector_finish(tt_collector *c)
{
    c->builder.source.has_room = NULL;
    return write_block(c, c->drain.floor);
}

bool tt_collector_obey(tt_collector *c, tt_order order)
{
    tt_orders_take(&c->orders, order);
    int64_t now = c->drain.floor = TT_MAX(c->drain.floor, c->followed);
    if (c->tally.has_steps)
        return !c->orders.is_paused || tt_open_steps_have_main(&c->open) || hold(c, true, now);
    /* A helper's next run looks at its leader, which may have gone since the last. */
    return hold(c, c->orders.is_paused, now) && (c->leader || follow_recording(c, c->now.unwanted, now));
}

tt_orders tt_collector_orders(const tt_collector *c)
{
    return c->orders;
}

tt_log_stream *tt_collector_stream(const tt_collector *c)
{
    return c->builder.stream;
}

tt_collector_counts tt_collector_count(const tt_collector *c)
{
    tt_collector_counts tally = c->tally;
    tally.kinds = c->builder.kinds;
    tally.ops = c->builder.ops;
    tally.dropped = c->builder.dropped;
    tally.in_step = tt_open_steps_have_main(&c->open);
    return tally;
}

void tt_collector_free(tt_collector *c)
{
    if (!c)
        return;
    tt_log_stream_free(c->builder.stream);
    tt_drain_free(&c->drain);
    tt_step_filter_free(&c->filter);
    tt_open_frames_free(&c->frames);
    tt_late_free(&c->builder.late);
    tt_interner_free(&c->builder.variants);
    tt_map_free(&c->allocators);
    free(c->allocator_of_site.at);
    free(c->session_of_track.at);
    free(c->open.at);
    free(c);
}
