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
static const uint64_t special_kinds = TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END) |
                                      TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_RING_PAST) |
                                      TT_KIND_BIT(TT_RING_PAUSE) | TT_KIND_BIT(TT_RING_GATE) |
                                      TT_KIND_BIT(TT_RING_CANCEL) | TT_KIND_BIT(TT_RING_LASTING_MARK);

struct tt_feed {
    tt_drain drain;
    tt_moment now;
    const tt_feed *leader;
    tt_orders orders;
    bool is_gated, is_held; /* Why events are unwanted: by the process's choice of steps, or by an order. */
    int64_t followed;       /* The tick up to which the leader's choice has been looked at. */
    tt_open_steps open;
    tt_open_frames frames;
    TT_VEC(uint32_t) session_of_track;
    tt_sieve sieve;
    TT_VEC(uint32_t) allocator_of_site; /* Plus one. */
    tt_map allocators;
    tt_feed_tally tally;
    /* Large, and touched only as far as they are used. */
    tt_history history;
    tt_event batch[BATCH];
    tt_spool spool;
};

static uint32_t track_of(void *owner, tt_ring_context context)
{
    tt_feed *f = owner;
    tt_ledger *ledger = tt_spool_hold(&f->spool, &context);
    if (!ledger)
        return TT_NONE;
    uint32_t track = tt_ledger_track(ledger, context);
    if (track != TT_NONE && TT_EXTEND(f->session_of_track, (size_t)track + 1))
        f->session_of_track.at[track] = context.session;
    tt_spool_release(&f->spool);
    return track;
}

static uint32_t variant_of(void *owner, tt_str text)
{
    tt_interner *variants = &((tt_feed *)owner)->spool.variants;
    return variants->bytes.len + text.len <= MOST_VARIANTS ? tt_intern(variants, text) + 1 : 0;
}

tt_feed *tt_feed_new(tt_feed_source source, tt_log_writer *writer, tt_timeline start, bool narrow)
{
    tt_feed *f = calloc(1, sizeof *f);
    if (!f)
        return NULL;
    f->spool.source = source;
    f->spool.timeline = start;
    f->drain = (tt_drain){.track_of = track_of, .variant_of = variant_of, .owner = f, .floor = start.last.tick};
    f->followed = start.last.tick;
    f->now = (tt_moment){.tick = INT64_MIN, .steps = TT_NO_STEPS, .unwanted = narrow};
    f->frames.hidden = f->is_gated = narrow;
    tt_history_add(&f->history, f->now);
    f->spool.stream = tt_log_stream_new(writer);
    if (f->spool.stream && tt_log_stream_meta(f->spool.stream, TT_STR("tt.format"), TT_STR("capture")) &&
        tt_log_stream_meta(f->spool.stream, TT_STR("tt.digits"), TT_STR("9")))
        return f;
    tt_feed_free(f);
    return NULL;
}

void tt_feed_follow(tt_feed *f, const tt_feed *leader)
{
    f->leader = f->tally.has_steps ? NULL : leader;
}

/* The process has shown steps of its own. */
static void lead(tt_feed *f)
{
    f->tally.has_steps = true;
    f->leader = NULL;
}

static const tt_history *gate_of(const tt_feed *f)
{
    while (f->leader)
        f = f->leader;
    return &f->history;
}

static bool write_block(tt_feed *f, int64_t until)
{
    f->drain.floor = TT_MAX(f->drain.floor, until);
    /* The last block has no late spans, and may outlast the leader. */
    return tt_spool_write(&f->spool, until, &f->history, f->spool.late.spans.len ? gate_of(f) : NULL);
}

static bool keep(tt_feed *f, const tt_event *event)
{
    f->spool.block[f->spool.count++] = *event;
    return f->spool.count < TT_MAX_BLOCK_EVENTS || write_block(f, event->time);
}

static bool keep_held(tt_feed *f, const tt_event *held, size_t count, int64_t time)
{
    for (size_t i = 0; i < count; i++) {
        tt_event event = held[i];
        event.time = time;
        event.span = tt_is_memory(event.kind) ? 0 : event.span;
        if (!keep(f, &event))
            return false;
    }
    return true;
}

static bool release_held(tt_feed *f, int64_t time)
{
    tt_sieve *s = &f->sieve;
    if (!s->segments.len && !s->blocks.len)
        return true;
    bool ok = keep_held(f, s->segments.at, s->segments.len, time) && keep_held(f, s->blocks.at, s->blocks.len, time);
    tt_sieve_clear(s);
    return ok;
}

/* Frames begin after the blocks that were kept back, which are none of their lines' doing. */
static bool follow_recording(tt_feed *f, bool unwanted, int64_t time)
{
    bool hidden = unwanted || f->now.paused;
    if (!unwanted && !release_held(f, time))
        return false;
    if (hidden == f->frames.hidden)
        return true;
    tt_open_frames_hide(&f->frames, hidden, time);
    return keep_held(f, f->frames.edges.at, f->frames.edges.len, time);
}

/* A helper's memory and lines count just while its leader's steps are wanted, even if it sleeps through them. */
static bool follow_leader(tt_feed *f, int64_t until)
{
    int64_t tick = f->followed;
    f->followed = until;
    if (!f->leader || !(f->sieve.segments.len || f->sieve.blocks.len || f->frames.track_of_span.len))
        return true;
    for (bool wanted = !tt_history_at(gate_of(f), tick)->unwanted; tt_history_find(gate_of(f), wanted, &tick, until);
         wanted = !wanted) {
        f->drain.floor = TT_MAX(f->drain.floor, tick);
        if (!follow_recording(f, !wanted, tick))
            return false;
    }
    return true;
}

static bool is_unwanted(const tt_feed *f, int64_t time)
{
    return f->leader ? tt_history_at(gate_of(f), time)->unwanted : f->now.unwanted;
}

/* A number that the names of one allocator share, or TT_NONE when memory runs out. */
static uint32_t allocator_of(tt_feed *f, uint32_t site)
{
    if (site < f->allocator_of_site.len && f->allocator_of_site.at[site])
        return f->allocator_of_site.at[site];
    tt_ledger *ledger = tt_spool_hold(&f->spool, NULL);
    if (!ledger)
        return TT_NONE;
    site = site < ledger->names.sites.items.len ? site : 0;
    uint64_t key = tt_allocator_key(tt_names_site(&ledger->names, site));
    tt_spool_release(&f->spool);
    uint32_t number = tt_map_get(&f->allocators, key, 0);
    if (number == TT_NONE && !tt_map_put(&f->allocators, key, 0, number = (uint32_t)f->allocators.len + 1))
        return TT_NONE;
    return TT_EXTEND(f->allocator_of_site, (size_t)site + 1) ? f->allocator_of_site.at[site] = number : TT_NONE;
}

static bool place_sample(tt_feed *f, tt_event *sample)
{
    tt_ledger *ledger = tt_spool_hold(&f->spool, NULL);
    if (!ledger)
        return false;
    sample->track = tt_ledger_track_about(ledger, sample->kind, 0, (uint32_t)sample->value[TT_RING_THREAD]);
    sample->has &= (uint8_t) ~(1u << TT_RING_THREAD);
    tt_spool_release(&f->spool);
    return true;
}

static void remember(tt_feed *f, int64_t time)
{
    f->now.tick = time;
    tt_history_add(&f->history, f->now);
}

/* What comes back when events are wanted again waits for the next of them, so as to be in its step. */
static bool settle_wanted(tt_feed *f, int64_t time)
{
    f->now.unwanted = f->is_gated || f->is_held;
    remember(f, time);
    return !f->now.unwanted || f->leader || follow_recording(f, true, time);
}

static bool hold(tt_feed *f, bool held, int64_t time)
{
    if (held == f->is_held)
        return true;
    f->is_held = held;
    return settle_wanted(f, time);
}

static bool announce_keeping(tt_feed *f, const tt_event *start)
{
    tt_ledger *ledger = tt_spool_hold(&f->spool, NULL);
    if (!ledger)
        return false;
    tt_site site = {.name = tt_intern_find(&ledger->names.strings, TT_STR(TT_KEEP_COUNTER))};
    tt_event counter = {.time = start->time,
                        .site = tt_intern_find(&ledger->names.sites, (tt_str){(const char *)&site, sizeof site}),
                        .track = start->track,
                        .kind = TT_EV_COUNTER};
    tt_spool_release(&f->spool);
    tt_set_value(&counter, TT_V_INTEGER, (int64_t)f->orders.to_keep);
    f->orders.is_announced = true;
    return counter.site == TT_NONE || keep(f, &counter);
}

/* Orders take effect at the edges of main steps, so that those that are recorded are whole. */
static bool take_start(tt_feed *f, const tt_event *start)
{
    lead(f);
    if (!hold(f, tt_orders_hold(&f->orders), start->time))
        return false;
    if (!f->orders.to_keep || f->is_gated)
        return true;
    bool ok = f->orders.is_announced || announce_keeping(f, start);
    f->orders.to_keep--;
    return ok;
}

static bool cancel_step(tt_feed *f, int64_t step)
{
    if (!tt_open_steps_cancel(&f->open, step))
        return true;
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, step);
    f->tally.steps--;
    return tt_log_stream_meta(f->spool.stream, TT_STR("tt.cancelled"), tt_cstr(number));
}

static bool see_mark(tt_feed *f, const tt_event *mark)
{
    uint32_t session = mark->track < f->session_of_track.len ? f->session_of_track.at[mark->track] : 0;
    if (!tt_open_steps_see(&f->open, mark, session))
        return false;
    if (mark->kind == TT_EV_ITER_START) {
        f->tally.steps += !tt_is_auxiliary(mark);
        f->now.steps = tt_open_steps_range(&f->open);
        remember(f, mark->time);
    }
    return true;
}

static bool take_event(tt_feed *f, tt_event *event)
{
    /* The frames that a step's start brings back belong in that step. */
    bool unwanted = is_unwanted(f, event->time), starts_step = event->kind == TT_EV_ITER_START;
    if (!starts_step && !follow_recording(f, unwanted, event->time))
        return false;
    if (tt_open_frames_see(&f->frames, event))
        return f->frames.hidden || keep(f, event);
    if (unwanted) {
        uint32_t allocator = tt_is_memory(event->kind) ? allocator_of(f, event->site) : 0;
        if (!tt_sieve_passes(&f->sieve, event, allocator))
            return !f->sieve.failed && allocator != TT_NONE;
    } else if (!release_held(f, event->time)) {
        return false;
    } else if (event->kind == TT_EV_END && tt_sieve_drops_end(&f->sieve, event)) {
        return true;
    }
    if ((event->kind == TT_EV_ITER_END || (starts_step && event->has & TT_HAS_STEP)) && !see_mark(f, event))
        return false;
    return (event->kind != TT_EV_SAMPLE || place_sample(f, event)) && keep(f, event) &&
           (!starts_step || follow_recording(f, unwanted, event->time));
}

static bool take(tt_feed *f, tt_event *event)
{
    if (!follow_leader(f, event->time))
        return false;
    switch (event->kind) {
    case TT_RING_PAST:
        return TT_PUSH(f->spool.late.spans, *event) &&
               (f->spool.late.spans.len < TT_MOST_LATE_SPANS || write_block(f, event->time));
    case TT_RING_PAUSE:
        f->now.paused = event->phase;
        remember(f, event->time);
        return follow_recording(f, is_unwanted(f, event->time), event->time);
    case TT_RING_GATE:
        lead(f);
        f->is_gated = event->phase;
        f->tally.unwanted_steps += event->phase;
        return settle_wanted(f, event->time);
    case TT_EV_ITER_START:
        return (tt_is_auxiliary(event) || take_start(f, event)) && take_event(f, event);
    case TT_EV_ITER_END:
        return take_event(f, event) &&
               (!tt_orders_hold(&f->orders) || tt_open_steps_have_main(&f->open) || hold(f, true, event->time));
    case TT_RING_LASTING_MARK:
        event->kind = TT_EV_MARK;
        return follow_recording(f, is_unwanted(f, event->time), event->time) && keep(f, event);
    case TT_RING_CANCEL:
        return cancel_step(f, event->step);
    default:
        return take_event(f, event);
    }
}

/* Events are read straight into the block, and taken out again from the first that cannot simply stay. */
static bool take_batch(tt_feed *f, size_t count)
{
    const tt_sieve *s = &f->sieve;
    tt_event *events = f->spool.block + f->spool.count;
    uint64_t special = f->leader || f->now.unwanted || f->frames.hidden || s->blocks.len || s->segments.len
                           ? UINT64_MAX
                           : special_kinds | (s->dropped_spans.len ? TT_KIND_BIT(TT_EV_END) : 0);
    size_t plain = 0;
    for (; plain < count && !(special >> events[plain].kind & 1); plain++)
        if (f->frames.track_of_span.len || events[plain].kind == TT_EV_FRAME)
            tt_open_frames_see(&f->frames, &events[plain]);
    memcpy(f->batch, events + plain, (count - plain) * sizeof *events);
    f->spool.count += plain;
    for (size_t i = 0; i < count - plain; i++)
        if (!take(f, &f->batch[i]))
            return false;
    return !f->frames.failed && (f->spool.count < TT_MAX_BLOCK_EVENTS || write_block(f, f->drain.floor));
}

/* Between batches, when only the block has events that refer to them. */
static bool forget_variants(tt_feed *f)
{
    if (f->spool.variants.bytes.len < ENOUGH_VARIANTS)
        return true;
    bool ok = write_block(f, f->drain.floor);
    tt_interner_free(&f->spool.variants);
    return ok;
}

bool tt_feed_run(tt_feed *f, int64_t watermark, bool all)
{
    tt_drain *drain = &f->drain;
    if (tt_ticks_boundary() < drain->floor) { /* A suspended machine may come back with its counter reset. */
        if (!write_block(f, drain->floor) || (f->spool.count && !write_block(f, drain->floor)))
            return false;
        tt_timeline_restart(&f->spool.timeline);
        drain->floor = f->spool.timeline.last.tick;
    }
    uint64_t capacity;
    for (tt_ring *ring; (ring = f->spool.source.ring_at(f->spool.source.owner, drain->cursors.len, &capacity));)
        if (!tt_drain_add(drain, ring, capacity))
            return false;
    tt_drain_begin(drain, watermark);
    for (size_t room = 0, count = 0; count == room;) {
        room = TT_MIN(TT_MAX_BLOCK_EVENTS - f->spool.count, BATCH);
        count = tt_drain_read(drain, f->spool.block + f->spool.count, room);
        if (!take_batch(f, count) || !forget_variants(f))
            return false;
    }
    int64_t until = TT_MAX(watermark, drain->floor);
    return follow_leader(f, until) && (!all || (write_block(f, until) && (!f->spool.count || write_block(f, until))));
}

bool tt_feed_lose(tt_feed *f, uint64_t events)
{
    tt_event loss = {.time = f->drain.floor, .track = TT_NONE, .kind = TT_EV_LOST};
    tt_set_value(&loss, TT_V_LOST, (int64_t)events);
    return !events || keep(f, &loss);
}

bool tt_feed_cancel_open_step(tt_feed *f)
{
    return f->open.len != 1 || cancel_step(f, f->open.at[0].step);
}

bool tt_feed_finish(tt_feed *f)
{
    f->spool.source.has_room = NULL;
    return write_block(f, f->drain.floor);
}

bool tt_feed_obey(tt_feed *f, tt_order order)
{
    tt_orders_take(&f->orders, order);
    int64_t now = f->drain.floor = TT_MAX(f->drain.floor, f->followed);
    if (f->tally.has_steps)
        return !f->orders.is_paused || tt_open_steps_have_main(&f->open) || hold(f, true, now);
    /* A helper's next run looks at its leader, which may have gone since the last. */
    return hold(f, f->orders.is_paused, now) && (f->leader || follow_recording(f, f->now.unwanted, now));
}

tt_orders tt_feed_orders(const tt_feed *f)
{
    return f->orders;
}

tt_log_stream *tt_feed_stream(const tt_feed *f)
{
    return f->spool.stream;
}

tt_feed_tally tt_feed_count(const tt_feed *f)
{
    tt_feed_tally tally = f->tally;
    tally.kinds = f->spool.kinds;
    tally.ops = f->spool.ops;
    tally.dropped = f->spool.dropped;
    tally.in_step = tt_open_steps_have_main(&f->open);
    return tally;
}

void tt_feed_free(tt_feed *f)
{
    if (!f)
        return;
    tt_log_stream_free(f->spool.stream);
    tt_drain_free(&f->drain);
    tt_sieve_free(&f->sieve);
    tt_open_frames_free(&f->frames);
    tt_late_free(&f->spool.late);
    tt_interner_free(&f->spool.variants);
    tt_map_free(&f->allocators);
    free(f->allocator_of_site.at);
    free(f->session_of_track.at);
    free(f->open.at);
    free(f);
}
