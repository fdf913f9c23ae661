#include "writer/step_filter.h"

bool tt_step_filter_drops_end(tt_step_filter *filter, const tt_event *end)
{
    return tt_map_take(&filter->dropped_spans, end->span, 0) != TT_NONE;
}

/* A block that is kept back has its allocator in `span`, which it has no other use for. */
static bool forget_block(tt_step_filter *filter, uint64_t address, uint32_t allocator)
{
    uint32_t at = tt_map_take(&filter->block_at, address, allocator);
    if (at == TT_NONE)
        return false;
    const tt_event *last = &filter->blocks.at[--filter->blocks.len];
    if (at != filter->blocks.len) {
        tt_map_probe(&filter->block_at, (uint64_t)last->value[TT_V_ADDRESS], (uint32_t)last->span)->value = at;
        filter->blocks.at[at] = *last;
    }
    return true;
}

static bool starts_in(const tt_event *a, const tt_event *b)
{
    return (uint64_t)a->value[TT_V_ADDRESS] - (uint64_t)b->value[TT_V_ADDRESS] < (uint64_t)b->value[TT_V_SIZE];
}

/* A free cancels its allocation if nothing has touched that range since. Segments are few, and the latest are the
 * likeliest to go. */
static void hold_segment(tt_step_filter *filter, tt_event event)
{
    for (size_t i = filter->segments.len; event.kind == TT_EV_SEGMENT_FREE && i--;) {
        tt_event *held = &filter->segments.at[i];
        if (held->span != event.span || !(starts_in(held, &event) || starts_in(&event, held)))
            continue;
        if (held->kind != TT_EV_SEGMENT_ALLOC || held->value[TT_V_ADDRESS] != event.value[TT_V_ADDRESS] ||
            held->value[TT_V_SIZE] != event.value[TT_V_SIZE])
            break;
        memmove(held, held + 1, (--filter->segments.len - i) * sizeof *held);
        return;
    }
    filter->failed |= !TT_PUSH(filter->segments, event);
}

bool tt_step_filter_passes(tt_step_filter *filter, const tt_event *event, uint32_t allocator)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    tt_event held = *event;
    held.span = allocator;
    switch (event->kind) {
    case TT_EV_ALLOC:
        forget_block(filter, address, allocator);
        filter->failed |= !TT_PUSH(filter->blocks, held) ||
                          !tt_map_put(&filter->block_at, address, allocator, (uint32_t)filter->blocks.len - 1);
        return false;
    case TT_EV_FREE:
        return !forget_block(filter, address, allocator);
    case TT_EV_SEGMENT_ALLOC:
    case TT_EV_SEGMENT_FREE:
        hold_segment(filter, held);
        return false;
    case TT_EV_END:
        return !tt_step_filter_drops_end(filter, event);
    default:
        filter->failed |= tt_begins_span(event->kind) && !tt_map_put(&filter->dropped_spans, event->span, 0, 0);
        return event->kind == TT_EV_LOST;
    }
}

void tt_step_filter_clear(tt_step_filter *filter)
{
    filter->segments.len = filter->blocks.len = 0;
    tt_map_clear(&filter->block_at);
}

void tt_step_filter_free(tt_step_filter *filter)
{
    free(filter->segments.at);
    free(filter->blocks.at);
    tt_map_free(&filter->block_at);
    tt_map_free(&filter->dropped_spans);
}
