#include "format/state.h"

enum { FETCH_AHEAD = 16, CACHED_BLOCKS = 4096 };

static void widen(tt_step_range *range, tt_step_range by)
{
    range->min = TT_MIN(range->min, by.min);
    range->max = TT_MAX(range->max, by.max);
}

static bool open_item(tt_open_set *set, const tt_open_item *item)
{
    uint32_t known = tt_map_get(&set->by_key, item->key, item->space);
    if (known != TT_NONE) {
        set->items.at[known] = *item;
        return true;
    }
    return TT_PUSH(set->items, *item) && tt_map_put(&set->by_key, item->key, item->space, (uint32_t)set->items.len - 1);
}

/* Returns the steps of what was closed. */
static tt_step_range close_item(tt_open_set *set, uint64_t key, uint32_t space)
{
    uint32_t at = tt_map_take(&set->by_key, key, space);
    if (at == TT_NONE)
        return TT_NO_STEPS;
    tt_step_range steps = set->items.at[at].steps;
    const tt_open_item *last = &set->items.at[--set->items.len];
    if (at != set->items.len) {
        tt_map_probe(&set->by_key, last->key, last->space)->value = at;
        set->items.at[at] = *last;
    }
    return steps;
}

/* A session has at most a main iteration and an auxiliary one inside it. A start replaces any auxiliary one. */
static void close_iterations(tt_open_set *set, const tt_event *mark, uint32_t sess)
{
    for (uint64_t auxiliary = 2; auxiliary--;) {
        uint32_t at = tt_map_get(&set->by_key, auxiliary, sess);
        if (at == TT_NONE)
            continue;
        bool same_step = !(mark->has & TT_HAS_STEP) || set->items.at[at].event.step == mark->step;
        if (mark->kind == TT_EV_ITER_END ? same_step : auxiliary) {
            close_item(set, auxiliary, sess);
            return;
        }
    }
}

static tt_step_range open_iterations(const tt_stream_state *state)
{
    tt_step_range steps = TT_NO_STEPS;
    for (size_t i = 0; i < state->iterations.items.len; i++)
        widen(&steps, state->iterations.items.at[i].steps);
    return steps;
}

/* Where a search for the event's block starts. */
static const tt_map_slot *block_slot(const tt_open_set *blocks, const tt_records *records, const tt_event *event)
{
    return &blocks->by_key.slots[tt_map_home(&blocks->by_key, (uint64_t)event->value[TT_V_ADDRESS],
                                             records->allocator_of_site.at[event->site])];
}

/* A program's heap has more live blocks than the cache holds. gcc drops a call that does nothing but prefetch. */
static inline __attribute__((always_inline)) void fetch_ahead(const tt_open_set *blocks, const tt_records *records,
                                                              const tt_event *event)
{
    if (event[FETCH_AHEAD].kind == TT_EV_ALLOC || event[FETCH_AHEAD].kind == TT_EV_FREE)
        __builtin_prefetch(block_slot(blocks, records, &event[FETCH_AHEAD]));
    uint32_t item = event[FETCH_AHEAD / 2].kind == TT_EV_FREE
                        ? block_slot(blocks, records, &event[FETCH_AHEAD / 2])->value
                        : TT_NONE;
    if (item != TT_NONE) {
        __builtin_prefetch(&blocks->items.at[item]);
        __builtin_prefetch(&blocks->items.at[item].space);
    }
    /* Closing a block moves the last one into its place. */
    const tt_open_item *moved = &blocks->items.at[blocks->items.len - FETCH_AHEAD];
    if (event->kind == TT_EV_FREE)
        __builtin_prefetch(&blocks->by_key.slots[tt_map_home(&blocks->by_key, moved->key, moved->space)]);
}

static bool follow_cache(tt_stream_state *state, const tt_records *records, const tt_event *event, tt_clock clock)
{
    tt_event timed = *event;
    timed.time = tt_clock_ns(&clock, event->time);
    return !tt_has_value(event, TT_V_ADDRESS) ||
           tt_segments_follow(&state->cache, &timed, records->allocator_of_site.at[event->site], state->serial++);
}

bool tt_state_follow(tt_stream_state *state, const tt_records *records, const tt_event *events, const uint8_t *far,
                     size_t count, tt_clock clock, tt_step_range *steps)
{
    /* An event with no step of its own may belong to any iteration that has been open during this block. */
    tt_step_range implied = open_iterations(state);
    *steps = TT_NO_STEPS;
    for (size_t i = 0; i < count; i++) {
        const tt_event *event = &events[i];
        if (state->blocks.items.len > CACHED_BLOCKS && i + FETCH_AHEAD < count)
            fetch_ahead(&state->blocks, records, event);
        tt_step_range own = event->has & TT_HAS_STEP ? (tt_step_range){event->step, event->step} : implied;
        widen(steps, own);
        tt_open_set *set;
        uint64_t key = event->span;
        uint32_t space = 0;
        if (event->kind >= TT_EV_END) {
            if (!far[i])
                continue;
            set = &state->spans;
        } else if (event->kind == TT_EV_ALLOC || event->kind == TT_EV_FREE) {
            if (!tt_has_value(event, TT_V_ADDRESS))
                continue;
            set = &state->blocks;
            key = (uint64_t)event->value[TT_V_ADDRESS];
            space = records->allocator_of_site.at[event->site];
        } else if (event->kind == TT_EV_ITER_END || (event->kind == TT_EV_ITER_START && event->has & TT_HAS_STEP)) {
            set = &state->iterations;
            key = tt_is_auxiliary(event);
            space = records->sess_of_track.at[event->track];
            widen(&implied, own);
            close_iterations(set, event, space);
            if (event->kind == TT_EV_ITER_END)
                continue;
        } else if (event->kind == TT_EV_WEIGHT) {
            set = &state->weights;
            key = (uint64_t)event->value[TT_V_ADDRESS];
        } else {
            if (tt_is_memory(event->kind) && !follow_cache(state, records, event, clock))
                return false;
            if (event->kind == TT_EV_LOST && tt_has_value(event, TT_V_LOST))
                state->lost += (uint64_t)event->value[TT_V_LOST];
            continue;
        }
        if (event->kind == TT_EV_END || event->kind == TT_EV_FREE) {
            tt_step_range closed = close_item(set, key, space);
            widen(steps, event->kind == TT_EV_END ? closed : TT_NO_STEPS);
            continue;
        }
        tt_open_item item = {*event, own, state->serial++, key, space};
        item.event.time = tt_clock_ns(&clock, event->time);
        if (state->cache.segments.len && event->kind == TT_EV_ALLOC &&
            !tt_segments_follow(&state->cache, &item.event, space, 0))
            return false;
        if (!open_item(set, &item))
            return false;
    }
    return true;
}

size_t tt_state_size(const tt_stream_state *state)
{
    return state->iterations.items.len + state->spans.items.len + state->blocks.items.len + state->weights.items.len +
           state->cache.segments.len;
}

/* A weight's `steps` say whether it has been found in a block that is older than it is. */
static void forget_freed_weights(tt_stream_state *state)
{
    tt_open_set *weights = &state->weights;
    for (size_t i = 0; i < weights->items.len; i++)
        weights->items.at[i].steps = TT_NO_STEPS;
    for (size_t i = 0; weights->items.len && i < state->blocks.items.len; i++) {
        const tt_open_item *block = &state->blocks.items.at[i];
        uint32_t at = tt_map_get(&weights->by_key, block->key, 0);
        if (at != TT_NONE && block->serial < weights->items.at[at].serial)
            weights->items.at[at].steps = (tt_step_range){0, 0};
    }
    for (size_t i = weights->items.len; i--;)
        if (weights->items.at[i].steps.min)
            close_item(weights, weights->items.at[i].key, 0);
}

static int by_time(const void *a, const void *b)
{
    const tt_open_item *x = *(const tt_open_item *const *)a, *y = *(const tt_open_item *const *)b;
    return x->event.time != y->event.time ? TT_ORDER(x->event.time, y->event.time) : TT_ORDER(x->serial, y->serial);
}

static tt_open_item item_of(const tt_held_range *segment)
{
    tt_open_item item = {.event = segment->event, .serial = segment->serial};
    item.event.value[TT_V_ADDRESS] = (int64_t)segment->from;
    item.event.value[TT_V_SIZE] = (int64_t)(segment->to - segment->from);
    return item;
}

tt_event *tt_state_events(tt_stream_state *state, size_t *count)
{
    forget_freed_weights(state);
    const tt_open_set *sets[] = {&state->iterations, &state->spans, &state->blocks, &state->weights};
    const tt_held_ranges *ranges = &state->cache.segments;
    tt_open_item *segments = malloc((ranges->len + 1) * sizeof *segments);
    const void **items = segments ? malloc((tt_state_size(state) + 1) * sizeof *items) : NULL;
    tt_event *events = items ? malloc((tt_state_size(state) + 1) * sizeof *events) : NULL;
    *count = 0;
    if (events) {
        for (size_t i = 0; i < ranges->len; i++) {
            segments[i] = item_of(&ranges->at[i]);
            items[(*count)++] = &segments[i];
        }
        for (size_t s = 0; s < TT_COUNT(sets); s++)
            for (size_t i = 0; i < sets[s]->items.len; i++)
                items[(*count)++] = &sets[s]->items.at[i];
        qsort(items, *count, sizeof *items, by_time);
        for (size_t i = 0; i < *count; i++)
            events[i] = ((const tt_open_item *)items[i])->event;
    }
    free(items);
    free(segments);
    return events;
}

void tt_state_free(tt_stream_state *state)
{
    tt_open_set *sets[] = {&state->iterations, &state->spans, &state->blocks, &state->weights};
    tt_segments_free(&state->cache);
    for (size_t s = 0; s < TT_COUNT(sets); s++) {
        free(sets[s]->items.at);
        tt_map_free(&sets[s]->by_key);
    }
}
