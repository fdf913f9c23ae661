#include "writer/step_filter.h"

bool tt_step_filter_drops_end(tt_step_filter *s, const tt_event *end)
{
    return tt_map_take(&s->dropped_spans, end->span, 0) != TT_NONE;
}

/* A block that is kept back has its allocator in `span`, which it has no other use for. */
static bool forget_block(tt_step_filter *s, uint64_t address, uint32_t allocator)
{
    uint32_t at = tt_map_take(&s->block_at, address, allocator);
    if (at == TT_NONE)
        return false;
    const tt_event *last = &s->blocks.at[--s->blocks.len];
    if (at != s->blocks.len) {
        tt_map_probe(&s->block_at, (uint64_t)last->value[TT_V_ADDRESS], (uint32_t)last->span)->value = at;
        s->blocks.at[at] = *last;
    }
    return true;
}

static bool starts_in(const tt_event *a, const tt_event *b)
{
    return (uint64_t)a->value[TT_V_ADDRESS] - (uint64_t)b->value[TT_V_ADDRESS] < (uint64_t)b->value[TT_V_SIZE];
}

/* A free cancels its allocation if nothing has touched that range since. Segments are few, and the latest are the
 * likeliest to go. */
static void hold_segment(tt_step_filter *s, tt_event event)
{
    for (size_t i = s->segments.len; event.kind == TT_EV_SEGMENT_FREE && i--;) {
        tt_event *held = &s->segments.at[i];
        if (held->span != event.span || !(starts_in(held, &event) || starts_in(&event, held)))
            continue;
        if (held->kind != TT_EV_SEGMENT_ALLOC || held->value[TT_V_ADDRESS] != event.value[TT_V_ADDRESS] ||
            held->value[TT_V_SIZE] != event.value[TT_V_SIZE])
            break;
        memmove(held, held + 1, (--s->segments.len - i) * sizeof *held);
        return;
    }
    s->failed |= !TT_PUSH(s->segments, event);
}

bool tt_step_filter_passes(tt_step_filter *s, const tt_event *event, uint32_t allocator)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    tt_event held = *event;
    held.span = allocator;
    switch (event->kind) {
    case TT_EV_ALLOC:
        forget_block(s, address, allocator);
        s->failed |=
            !TT_PUSH(s->blocks, held) || !tt_map_put(&s->block_at, address, allocator, (uint32_t)s->blocks.len - 1);
        return false;
    case TT_EV_FREE:
        return !forget_block(s, address, allocator);
    case TT_EV_SEGMENT_ALLOC:
    case TT_EV_SEGMENT_FREE:
        hold_segment(s, held);
        return false;
    case TT_EV_END:
        return !tt_step_filter_drops_end(s, event);
    default:
        s->failed |= tt_begins_span(event->kind) && !tt_map_put(&s->dropped_spans, event->span, 0, 0);
        return event->kind == TT_EV_LOST;
    }
}

void tt_step_filter_clear(tt_step_filter *s)
{
    s->segments.len = s->blocks.len = 0;
    tt_map_clear(&s->block_at);
}

void tt_step_filter_free(tt_step_filter *s)
{
    free(s->segments.at);
    free(s->blocks.at);
    tt_map_free(&s->block_at);
    tt_map_free(&s->dropped_spans);
}
