#include "writer/drain.h"

#include <tracetool/adapter.h>

#include "ring/ticks.h"

struct tt_ring_cursor {
    tt_ring *ring;
    uint64_t mask;
    uint64_t at, end;     /* The next word, and the head when the pass began. */
    uint64_t lost, told;  /* Drops before the pass, and how many of them have been reported. */
    uint64_t chunks_left; /* Of the map that follows `mark`. */
    tt_event mark;
    int64_t tick; /* Of the next event. */
    uint32_t track;
};

bool tt_drain_add(tt_drain *drain, tt_ring *ring, uint64_t capacity)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
    return TT_RESERVE(drain->due, drain->cursors.len + 1) &&
           TT_PUSH(drain->cursors, (tt_ring_cursor){.ring = ring, .mask = capacity - 1, .track = TT_NONE});
}

static uint64_t word_at(const tt_ring_cursor *cursor, uint64_t position)
{
    return cursor->ring->words[position & cursor->mask];
}

static uint64_t take(tt_ring_cursor *cursor)
{
    return word_at(cursor, cursor->at++);
}

/* Moves past contexts to the next event, and says whether it belongs to this pass. */
static inline bool find_event(tt_drain *drain, tt_ring_cursor *cursor)
{
    for (; cursor->at < cursor->end; cursor->at += TT_CONTEXT_WORDS) {
        tt_ring_tag tag = tt_ring_unpack(word_at(cursor, cursor->at));
        uint64_t second = word_at(cursor, cursor->at + 1);
        if (TT_LIKELY(tag.kind != TT_RING_CONTEXT)) {
            /* A tick from the future means that the counter was reset. Waiting for it would block the ring. */
            cursor->tick = (int64_t)second <= drain->horizon ? (int64_t)second : 0;
            return cursor->tick < drain->watermark;
        }
        tt_ring_context context = {tag.site, (uint32_t)second, (uint32_t)(second >> 32), tag.phase};
        cursor->track = drain->track_of(drain->owner, context);
    }
    return false;
}

/* A ring's drops are reported after its events. */
static inline bool advance(tt_drain *drain, tt_ring_cursor *cursor)
{
    if (TT_LIKELY(find_event(drain, cursor)))
        return true;
    cursor->end = cursor->at;
    cursor->tick = drain->floor;
    return cursor->lost != cursor->told;
}

static void sift_down(tt_drain *drain, size_t parent)
{
    tt_ring_cursor **heap = drain->due.at, *moving = heap[parent];
    for (size_t child; (child = 2 * parent + 1) < drain->due.len; parent = child) {
        child += child + 1 < drain->due.len && heap[child + 1]->tick < heap[child]->tick;
        if (moving->tick <= heap[child]->tick)
            break;
        heap[parent] = heap[child];
    }
    heap[parent] = moving;
}

static void make_room(const tt_ring_cursor *cursor)
{
    if (atomic_load_explicit(&cursor->ring->tail, memory_order_relaxed) != cursor->at) {
        atomic_store_explicit(&cursor->ring->tail, cursor->at, memory_order_release);
        tt_wakeup_signal(&cursor->ring->room);
    }
}

void tt_drain_begin(tt_drain *drain, int64_t watermark)
{
    for (size_t i = 0; i < drain->cursors.len; i++) {
        tt_ring_cursor *cursor = &drain->cursors.at[i];
        cursor->lost = atomic_load_explicit(&cursor->ring->lost, memory_order_acquire);
        cursor->end = atomic_load_explicit(&cursor->ring->head, memory_order_acquire);
        if (cursor->end - cursor->at > cursor->mask + 1)
            cursor->end = cursor->at;
    }
    drain->watermark = watermark;
    drain->horizon = tt_ticks_boundary();
    for (size_t i = 0; i < drain->cursors.len; i++)
        if (advance(drain, &drain->cursors.at[i]))
            drain->due.at[drain->due.len++] = &drain->cursors.at[i];
        else
            make_room(&drain->cursors.at[i]);
    for (size_t i = drain->due.len / 2; i-- > 0;)
        sift_down(drain, i);
}

static bool has_map(const tt_event *event)
{
    uint64_t kinds = TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END) | TT_KIND_BIT(TT_EV_REQUEST_FAILED);
    return (TT_KIND_BIT(event->kind) & kinds) && tt_has_value(event, TT_V_CHUNKS);
}

/* False if it makes no sense. One that cannot be kept counts as a lost event. */
static bool read_variant(tt_drain *drain, tt_ring_cursor *cursor, tt_event *event)
{
    if (cursor->at >= cursor->end)
        return false;
    uint64_t len = take(cursor), words = (len + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    if (len > TT_MOST_VARIANT || words > cursor->end - cursor->at)
        return false;
    char *text = tt_buf_room(&drain->text, words * sizeof(uint64_t));
    for (uint64_t i = 0; i < words; i++) {
        uint64_t word = take(cursor);
        if (text)
            memcpy(text + i * sizeof word, &word, sizeof word);
    }
    event->has &= (uint8_t)~TT_RING_HAS_VARIANT;
    event->variant = text ? drain->variant_of(drain->owner, (tt_str){text, len}) : 0;
    if (!event->variant)
        cursor->told--;
    return true;
}

static void read_event(tt_drain *drain, tt_ring_cursor *cursor, tt_event *event)
{
    tt_ring_tag tag = tt_ring_unpack(word_at(cursor, cursor->at));
    uint64_t at = cursor->at + 2;
    *event = (tt_event){.site = tag.site, .phase = tag.phase, .kind = tag.kind, .has = tag.has};
    if (tag.kind >= TT_EV_END)
        event->span = word_at(cursor, at++);
    if (tag.has & TT_HAS_STEP)
        event->step = (int64_t)word_at(cursor, at++);
    for (unsigned slots = tag.has & TT_HAS_VALUES; slots; slots &= slots - 1)
        event->value[__builtin_ctz(slots)] = (int64_t)word_at(cursor, at++);
    cursor->at = at;
    if (TT_UNLIKELY(tag.kind >= TT_EV_KINDS || at > cursor->end || event->span >> 62 ||
                    (tag.has >= TT_RING_HAS_VARIANT &&
                     (tag.has >= 2 * TT_RING_HAS_VARIANT || !read_variant(drain, cursor, event))))) {
        cursor->at = cursor->end;
        *event = (tt_event){.kind = TT_EV_LOST};
        tt_set_value(event, TT_V_LOST, 1);
    } else if (TT_UNLIKELY(has_map(event))) {
        cursor->mark = *event;
        cursor->chunks_left = TT_MIN((uint64_t)event->value[TT_V_CHUNKS], (cursor->end - cursor->at) / TT_CHUNK_WORDS);
    }
}

static void read_chunk(tt_ring_cursor *cursor, tt_event *event)
{
    *event = (tt_event){
        .kind = cursor->mark.kind == TT_EV_REQUEST_FAILED ? TT_EV_FAILED_CHUNK : TT_EV_ITER_CHUNK,
        .step = cursor->mark.step,
        .has = cursor->mark.has & TT_HAS_STEP,
    };
    tt_set_value(event, TT_V_ADDRESS, (int64_t)take(cursor));
    tt_set_value(event, TT_V_SIZE, (int64_t)take(cursor));
    tt_ring_tag tag = tt_ring_unpack(take(cursor));
    tt_set_value(event, TT_V_IN_USE, tag.phase);
    event->site = tag.site;
    cursor->chunks_left--;
}

static void report_drops(tt_ring_cursor *cursor, tt_event *event)
{
    *event = (tt_event){.kind = TT_EV_LOST};
    tt_set_value(event, TT_V_LOST, (int64_t)(cursor->lost - cursor->told));
    cursor->told = cursor->lost;
}

size_t tt_drain_read(tt_drain *drain, tt_event *events, size_t room)
{
    size_t count = 0;
    while (count < room && drain->due.len) {
        tt_ring_cursor *cursor = drain->due.at[0];
        tt_event *event = &events[count++];
        if (TT_UNLIKELY(cursor->chunks_left))
            read_chunk(cursor, event);
        else if (TT_LIKELY(cursor->at < cursor->end))
            read_event(drain, cursor, event);
        else
            report_drops(cursor, event);
        /* A thread that was descheduled between reading the clock and publishing arrives late. Its call was still in
         * progress at the floor, so that time is as true as its own. */
        event->time = drain->floor = TT_MAX(drain->floor, cursor->tick);
        event->track = cursor->track;
        if (cursor->chunks_left)
            continue;
        if (!advance(drain, cursor)) {
            make_room(cursor);
            drain->due.at[0] = drain->due.at[--drain->due.len];
        }
        if (drain->due.len > 1)
            sift_down(drain, 0);
    }
    for (size_t i = 0; i < drain->due.len; i++)
        make_room(drain->due.at[i]);
    return count;
}

void tt_drain_free(tt_drain *drain)
{
    free(drain->cursors.at);
    free(drain->due.at);
    free(drain->text.at);
}
