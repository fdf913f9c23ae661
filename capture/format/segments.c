#include "format/segments.h"

enum { LARGEST_SMALL = 1 << 20 };

/* The place of the allocator's first range that ends above the address. */
static size_t first_above(const tt_held_ranges *all, uint32_t allocator, uint64_t address)
{
    size_t low = 0, high = all->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const tt_held_range *range = &all->at[middle];
        if (range->allocator != allocator ? range->allocator < allocator : range->to <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const tt_held_range *range_at(const tt_held_ranges *all, size_t at, uint32_t allocator)
{
    return at < all->len && all->at[at].allocator == allocator ? &all->at[at] : NULL;
}

/* Takes out all that the range overlaps, or with `trims` just the overlap, and with `adds` puts it in their place. */
static bool replace(tt_held_ranges *all, const tt_held_range *by, bool trims, bool adds)
{
    if (!TT_RESERVE(*all, all->len + 2))
        return false;
    size_t first = first_above(all, by->allocator, by->from), last = first, count = 0;
    while (range_at(all, last, by->allocator) && all->at[last].from < by->to)
        last++;
    if (first == last && !adds)
        return true;
    tt_held_range parts[3];
    if (trims && first < last && all->at[first].from < by->from) {
        parts[count] = all->at[first];
        parts[count++].to = by->from;
    }
    if (adds)
        parts[count++] = *by;
    if (trims && first < last && all->at[last - 1].to > by->to) {
        parts[count] = all->at[last - 1];
        parts[count++].from = by->to;
    }
    memmove(all->at + first + count, all->at + last, (all->len - last) * sizeof *parts);
    memcpy(all->at + first, parts, count * sizeof *parts);
    all->len += first + count - last;
    return true;
}

static bool take_large(tt_segment_state *s, tt_event *event, const tt_held_range *block)
{
    const tt_held_range *segment =
        range_at(&s->segments, first_above(&s->segments, block->allocator, block->from), block->allocator);
    if (!segment || segment->from > block->from || tt_has_value(event, TT_V_ALLOCATED))
        return true;
    const tt_held_range *next =
        range_at(&s->large, first_above(&s->large, block->allocator, block->to), block->allocator);
    uint64_t end = next ? TT_MIN(next->from, segment->to) : segment->to;
    tt_set_value(event, TT_V_ROOM, (int64_t)(TT_MAX(end, block->to) - block->from));
    return replace(&s->large, block, false, true);
}

bool tt_segments_follow(tt_segment_state *s, tt_event *event, uint32_t allocator, uint64_t serial)
{
    uint64_t from = (uint64_t)event->value[TT_V_ADDRESS];
    int64_t size = event->kind == TT_EV_REUSABLE ? 1 : tt_has_value(event, TT_V_SIZE) ? event->value[TT_V_SIZE] : 0;
    if (size <= 0 || from + (uint64_t)size < from || (event->kind == TT_EV_ALLOC && size <= LARGEST_SMALL))
        return true;
    tt_held_range range = {allocator, from, from + (uint64_t)size, serial, *event};
    if (event->kind == TT_EV_ALLOC)
        return take_large(s, event, &range);
    return replace(&s->large, &range, false, false) &&
           (event->kind == TT_EV_REUSABLE || replace(&s->segments, &range, true, event->kind == TT_EV_SEGMENT_ALLOC));
}

void tt_segments_free(tt_segment_state *s)
{
    free(s->segments.at);
    free(s->large.at);
}
