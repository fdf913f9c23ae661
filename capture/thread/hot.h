/* How an event gets into the calling thread's ring. For the files that implement the public headers' events. */
#ifndef TT_THREAD_HOT_H
#define TT_THREAD_HOT_H

#include <tracetool/capture.h>

#include "base/vec.h"
#include "ring/ticks.h"
#include "thread/thread.h"

#define HOT static inline __attribute__((always_inline))
#define HAS(slot) (1u << (slot))

/* Threads take span ids in batches, so that they share no counter on the hot path. The last id of a batch is left
 * unused, which keeps tt_self.next_span inside the thread's own. */
enum { TT_SPAN_BATCH = 1 << 16 };
extern __attribute__((visibility("hidden"))) _Atomic uint64_t tt_next_span_batch;
extern __attribute__((visibility("hidden"))) _Atomic uint64_t tt_first_span; /* Of the current log. */

HOT bool has_room(uint64_t words)
{
    return TT_LIKELY(tt_self.head + words <= tt_self.limit &&
                     tt_self.loan.generation == atomic_load_explicit(&tt_rings_page.generation, memory_order_relaxed));
}

/* An event while it is being written. In locals, since a store to the ring might alias anything in tt_self. */
typedef struct {
    tt_ring *ring;
    uint64_t head, mask;
} draft;

HOT void put(draft *event, uint64_t word)
{
    event->ring->words[event->head++ & event->mask] = word;
}

HOT draft begin(uint64_t tag)
{
    int64_t tick = tt_ticks();
    draft event = {tt_self.loan.ring, tt_self.head, tt_self.mask};
    put(&event, tag);
    put(&event, (uint64_t)tick);
    return event;
}

HOT void publish(const draft *event)
{
    tt_self.head = event->head;
    atomic_store_explicit(&event->ring->head, event->head, memory_order_release);
}

/* Writes an event with the first `count` of the words `a` and `b`. */
HOT void append(uint64_t tag, unsigned count, uint64_t a, uint64_t b)
{
    draft event = begin(tag);
    if (count > 0)
        put(&event, a);
    if (count > 1)
        put(&event, b);
    publish(&event);
}

__attribute__((noinline)) void tt_emit_slowly(uint64_t tag, unsigned count, uint64_t a, uint64_t b);

HOT void emit(uint64_t tag, unsigned count, uint64_t a, uint64_t b)
{
    if (has_room(2 + count))
        append(tag, count, a, b);
    else
        tt_emit_slowly(tag, count, a, b);
}

/* A processor may read the counter while the load that hands it a block from another thread is still in flight, and so
 * stamp a free before its allocation. Preventing that doubles an event's cost, so it is done only where order changes
 * the meaning, and only once there is another thread. */
HOT void order_after_other_threads(void)
{
    if (!atomic_load_explicit(&tt_rings_several, memory_order_relaxed))
        return;
#if defined(__x86_64__)
    tt_ticks_fence();
#else
    tt_ticks_boundary(); /* Arm's counter can stand still for as long as a block takes to change hands. */
#endif
}

HOT uint64_t new_span_id(void)
{
    uint64_t id = tt_self.next_span;
    if (TT_UNLIKELY((id + 1) % TT_SPAN_BATCH == 0 || id < atomic_load_explicit(&tt_first_span, memory_order_relaxed)))
        id = atomic_fetch_add(&tt_next_span_batch, TT_SPAN_BATCH);
    tt_self.next_span = id + 1;
    return id;
}

HOT tt_span begin_span(unsigned kind, tt_name name)
{
    /* A dropped beginning takes its end with it. */
    if (!has_room(3) && !tt_thread_reserve(3, 2, false))
        return (tt_span){0};
    uint64_t id = new_span_id();
    append(tt_ring_pack(kind, 0, name.id, 0), 1, id, 0);
    return (tt_span){id};
}

/* Whether this log has the span's beginning. Call it just before writing the end. */
HOT bool may_end(tt_span span)
{
    if (TT_UNLIKELY(span.id < atomic_load_explicit(&tt_first_span, memory_order_relaxed)))
        return false;
    if (TT_UNLIKELY(span.id / TT_SPAN_BATCH != tt_self.next_span / TT_SPAN_BATCH))
        order_after_other_threads();
    return true;
}

#endif
