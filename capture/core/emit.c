#include "core/emit.h"

#include <tracetool/capture.h>

#include "core/thread.h"
#include "core/ticks.h"
#include "format/vec.h"

#define HOT static inline __attribute__((always_inline))
#define HAS(slot) (1u << (slot))

/* Threads take span ids in batches, so that they share no counter on the hot path. The last id of a batch is left
 * unused, which keeps tt_self.next_span inside the thread's own. */
enum { SPAN_BATCH = 1 << 16 };
static _Atomic uint64_t next_batch = SPAN_BATCH;
static _Atomic uint64_t first_span = SPAN_BATCH; /* Of the current log. */

void tt_disown_open_spans(void)
{
    first_span = next_batch;
}

HOT bool has_room(uint64_t words)
{
    return TT_LIKELY(tt_self.head + words <= tt_self.limit &&
                     tt_self.loan.generation == atomic_load_explicit(&tt_rings_generation, memory_order_relaxed));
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

static __attribute__((noinline)) void emit_slowly(uint64_t tag, unsigned count, uint64_t a, uint64_t b)
{
    if (tt_thread_reserve(2 + count, 1, tt_ring_unpack(tag).kind == TT_EV_END))
        append(tag, count, a, b);
}

HOT void emit(uint64_t tag, unsigned count, uint64_t a, uint64_t b)
{
    if (has_room(2 + count))
        append(tag, count, a, b);
    else
        emit_slowly(tag, count, a, b);
}

/* A processor may read the counter while the load that hands it a block from another thread is still in flight, and so
 * stamp a free before its allocation. Preventing that doubles an event's cost, so it is done only where order changes
 * the meaning, and only once there is another thread. */
HOT void order_after_other_threads(void)
{
    if (atomic_load_explicit(&tt_rings_several, memory_order_relaxed))
        tt_ticks_fence();
}

/* Zero gives an index that no phase has, and the writer then counts the event as lost. */
static uint16_t phase_index(tt_phase phase)
{
    return (uint16_t)(phase.id - 1);
}

void tt_emit_op_phase(tt_name op, tt_phase phase)
{
    emit(tt_ring_pack(TT_EV_PHASE, 0, op.id, phase_index(phase)), 0, 0, 0);
}

void tt_emit_op_phase_in(tt_name op, tt_phase phase, int64_t step, uint32_t failures)
{
    uint64_t tag = tt_ring_pack(TT_EV_PHASE, HAS(TT_V_FAILURES), op.id, phase_index(phase));
    if (step == TT_OPEN_STEP)
        emit(tag, 1, failures, 0);
    else
        emit(tag | tt_ring_pack(0, TT_HAS_STEP, 0, 0), 2, (uint64_t)step, failures);
}

HOT tt_span begin_span(unsigned kind, tt_name name)
{
    /* A dropped beginning takes its end with it. */
    if (!has_room(3) && !tt_thread_reserve(3, 2, false))
        return (tt_span){0};
    uint64_t id = tt_self.next_span;
    if (TT_UNLIKELY((id + 1) % SPAN_BATCH == 0 || id < atomic_load_explicit(&first_span, memory_order_relaxed)))
        id = atomic_fetch_add(&next_batch, SPAN_BATCH);
    tt_self.next_span = id + 1;
    append(tt_ring_pack(kind, 0, name.id, 0), 1, id, 0);
    return (tt_span){id};
}

tt_span tt_emit_op_begin(tt_name op)
{
    return begin_span(TT_EV_OP, op);
}

tt_span tt_emit_scope_begin(tt_name name)
{
    return begin_span(TT_EV_SCOPE, name);
}

void tt_emit_span_end(tt_span span)
{
    if (TT_UNLIKELY(span.id < atomic_load_explicit(&first_span, memory_order_relaxed)))
        return;
    if (TT_UNLIKELY(span.id / SPAN_BATCH != tt_self.next_span / SPAN_BATCH))
        order_after_other_threads();
    emit(tt_ring_pack(TT_EV_END, 0, 0, 0), 1, span.id, 0);
}

void tt_emit_mem_alloc(tt_name allocator, uint64_t address, uint64_t size)
{
    order_after_other_threads();
    emit(tt_ring_pack(TT_EV_ALLOC, HAS(TT_V_ADDRESS) | HAS(TT_V_SIZE), allocator.id, 0), 2, address, size);
}

void tt_emit_mem_free(tt_name allocator, uint64_t address)
{
    order_after_other_threads();
    emit(tt_ring_pack(TT_EV_FREE, HAS(TT_V_ADDRESS), allocator.id, 0), 1, address, 0);
}

void tt_emit_counter(tt_name name, int64_t value)
{
    emit(tt_ring_pack(TT_EV_COUNTER, HAS(TT_V_INTEGER), name.id, 0), 1, (uint64_t)value, 0);
}

void tt_emit_counter_real(tt_name name, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    emit(tt_ring_pack(TT_EV_COUNTER, HAS(TT_V_REAL), name.id, 0), 1, bits, 0);
}

void tt_emit_mark(tt_name name)
{
    emit(tt_ring_pack(TT_EV_MARK, 0, name.id, 0), 0, 0, 0);
}

/* Like emit. Where the map has to be dropped, the event is tried without it. */
static void emit_with_map(uint64_t tag, unsigned count, uint64_t a, uint64_t b, const tt_chunk *chunks,
                          size_t chunk_count)
{
    uint64_t words = 3 + count + TT_CHUNK_WORDS * TT_MIN(chunk_count, TT_MAX_RING_WORDS);
    order_after_other_threads();
    if (!chunks || !(has_room(words) || tt_thread_reserve(words, chunk_count, false))) {
        emit(tag, count, a, b);
        return;
    }
    draft event = begin(tag | tt_ring_pack(0, HAS(TT_V_CHUNKS), 0, 0));
    put(&event, a);
    if (count > 1)
        put(&event, b);
    put(&event, chunk_count);
    for (size_t i = 0; i < chunk_count; i++) {
        put(&event, chunks[i].address);
        put(&event, chunks[i].size);
        put(&event, tt_ring_pack(0, 0, chunks[i].allocator.id, chunks[i].in_use));
    }
    publish(&event);
}

void tt_emit_mem_failed(tt_name allocator, uint64_t size, const tt_chunk *chunks, size_t chunk_count)
{
    uint64_t tag = tt_ring_pack(TT_EV_REQUEST_FAILED, HAS(TT_V_REQUEST), allocator.id, 0);
    emit_with_map(tag, 1, size, 0, chunks, chunk_count);
}

static void emit_iter(unsigned kind, int64_t step, const tt_iter_opts *given)
{
    tt_iter_opts opts = {0};
    /* There is no result to refuse a missing size with, and every release's struct has the first one's fields. */
    enum { FIRST_SIZE = offsetof(tt_iter_opts, auxiliary) + sizeof opts.auxiliary };
    if (given)
        memcpy(&opts, given, given->size ? TT_MIN(given->size, sizeof opts) : FIRST_SIZE);
    uint64_t is_main = !opts.auxiliary, tag = tt_ring_pack(kind, HAS(TT_V_MAIN), opts.graph.id, 0);
    if (step == TT_OPEN_STEP)
        emit_with_map(tag, 1, is_main, 0, opts.chunks, opts.chunk_count);
    else
        emit_with_map(tag | tt_ring_pack(0, TT_HAS_STEP, 0, 0), 2, (uint64_t)step, is_main, opts.chunks,
                      opts.chunk_count);
}

void tt_emit_iter_start(int64_t step, const tt_iter_opts *opts)
{
    emit_iter(TT_EV_ITER_START, step, opts);
}

void tt_emit_iter_end(int64_t step, const tt_iter_opts *opts)
{
    emit_iter(TT_EV_ITER_END, step, opts);
}
