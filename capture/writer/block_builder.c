#include "writer/block_builder.h"

static bool describe(tt_block_builder *s, tt_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        s->kinds |= TT_KIND_BIT(events[i].kind);
        s->ops += events[i].kind == TT_EV_OP;
    }
    tt_name_table *name_table = tt_block_builder_hold(s, NULL);
    if (!name_table)
        return false;
    bool ok = tt_name_table_describe(name_table, s->stream, events, count, &s->metadata_revision);
    tt_block_builder_release(s);
    return ok;
}

static bool place_late_spans(tt_block_builder *s)
{
    tt_name_table *name_table = tt_block_builder_hold(s, NULL);
    if (!name_table)
        return false;
    for (tt_event *span = s->late.spans.at; span < TT_END(s->late.spans); span++)
        span->track =
            tt_name_table_track_about(name_table, span->phase, span->site, (uint32_t)span->value[TT_RING_THREAD]);
    tt_block_builder_release(s);
    return true;
}

static void add_loss(tt_block_builder *s, uint64_t count, int64_t time)
{
    if (!count)
        return;
    tt_event *loss = &s->block[s->count++];
    *loss = (tt_event){.time = time, .track = TT_NONE, .kind = TT_EV_LOST};
    tt_set_value(loss, TT_V_LOST, (int64_t)count);
}

/* Returns the clock that the times have then. The encoder finds their common unit. */
static tt_clock round_times(const tt_block_builder *s, tt_event *events, size_t count, tt_clock clock)
{
    int64_t unit = s->source.resolution;
    for (size_t i = 0; unit && i < count; i++)
        events[i].time = tt_clock_ns(&clock, events[i].time) / unit * unit;
    return unit ? TT_CLOCK_NS : clock;
}

/* After the block with the events around them, which settles the clock. Losses go into the next. */
static bool write_late_spans(tt_block_builder *s, int64_t until, const tt_history *history, const tt_history *gate)
{
    tt_late *late = &s->late;
    tt_step_range steps;
    uint64_t lost = 0;
    if (!place_late_spans(s) || !tt_late_settle(late, history, gate, &steps, &lost))
        return false;
    add_loss(s, lost, until);
    round_times(s, late->edges.at, late->edges.len, TT_CLOCK_NS);
    return !late->edges.len || (describe(s, late->edges.at, late->edges.len) &&
                                tt_log_stream_write_late(s->stream, late->edges.at, late->edges.len, steps));
}

/* The count goes into the next block, and so on until one is written. */
static bool drop_block(tt_block_builder *s, size_t count, tt_clock clock, int64_t until)
{
    uint64_t dropped = 2 * s->late.spans.len, earlier = 0;
    for (const tt_event *event = s->block; event < s->block + count; event++) {
        if (event->kind == TT_EV_LOST)
            earlier += (uint64_t)event->value[TT_V_LOST];
        else
            dropped++;
    }
    s->late.spans.len = 0;
    s->dropped += dropped;
    bool ok = tt_log_stream_skip(s->stream, s->block, count, clock);
    add_loss(s, dropped + earlier, until);
    return ok;
}

bool tt_block_builder_write(tt_block_builder *s, int64_t until, tt_history *history, const tt_history *gate)
{
    size_t count = s->count;
    s->count = 0;
    tt_clock clock = tt_timeline_extend(&s->timeline, until);
    tt_history_add_line(history, clock);
    clock = round_times(s, s->block, count, clock);
    if (!describe(s, s->block, count))
        return false;
    if (s->source.has_room && !s->source.has_room(s->source.owner))
        return drop_block(s, count, clock, until);
    return tt_log_stream_write_varying(s->stream, s->block, count, clock, &s->variants) &&
           (!s->late.spans.len || write_late_spans(s, until, history, gate));
}
