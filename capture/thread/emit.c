#include "thread/emit.h"

#include "thread/chosen_steps.h"
#include "thread/deferred.h"
#include "thread/open_spans.h"

_Atomic uint64_t tt_next_span_batch = TT_SPAN_BATCH, tt_first_span = TT_SPAN_BATCH;

void tt_disown_open_spans(void)
{
    tt_first_span = tt_next_span_batch;
}

/* What is dropped last, since later events depend on it. */
static bool is_closing(unsigned kind)
{
    return kind == TT_EV_END || kind == TT_RING_PAUSE || kind == TT_RING_GATE;
}

void tt_emit_slowly(uint64_t tag, unsigned count, uint64_t a, uint64_t b)
{
    if (!tt_thread_reserve(2 + count, 1, is_closing(tt_ring_unpack(tag).kind)))
        return;
    append(tag, count, a, b);
    if (tt_self.ending) /* libc frees memory after the last destructor, and a hook in free records that. */
        tt_thread_end();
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

tt_span tt_emit_op_begin(tt_name op)
{
    return tt_open_spans_enter(TT_EV_OP, op, begin_span(TT_EV_OP, op));
}

tt_span tt_emit_scope_begin(tt_name name)
{
    return begin_span(TT_EV_SCOPE, name);
}

tt_span tt_emit_request_begin(tt_name name)
{
    return tt_emit_task_scope_begin(name, 0);
}

void tt_emit_span_end(tt_span span)
{
    tt_open_spans_leave(span);
    if (may_end(span))
        emit(tt_ring_pack(TT_EV_END, 0, 0, 0), 1, span.id, 0);
}

void tt_emit_mem_alloc(tt_name allocator, uint64_t address, uint64_t size)
{
    emit_memory(tt_ring_pack(TT_EV_ALLOC, HAS(TT_V_ADDRESS) | HAS(TT_V_SIZE), allocator.id, 0), 2, address, size);
}

void tt_emit_mem_free(tt_name allocator, uint64_t address)
{
    emit_memory(tt_ring_pack(TT_EV_FREE, HAS(TT_V_ADDRESS), allocator.id, 0), 1, address, 0);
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

/* Whole numbers take less room as such. */
void tt_emit_step_amount(tt_name amount, double value)
{
    if (value > -0x1p53 && value < 0x1p53 && value == (double)(int64_t)value)
        tt_emit_counter(amount, (int64_t)value);
    else
        tt_emit_counter_real(amount, value);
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
    if (kind == TT_EV_ITER_START && !opts.auxiliary)
        tt_chosen_steps_begin(step);
    if (!tt_step_is_chosen())
        return;
    uint64_t is_main = !opts.auxiliary, tag = tt_ring_pack(kind, HAS(TT_V_MAIN), opts.graph.id, 0);
    if (!given && step != TT_OPEN_STEP) { /* With no value, it lets a reader that wants only times skip all values. */
        order_after_other_threads();
        emit(tt_ring_pack(kind, TT_HAS_STEP, 0, 0), 1, (uint64_t)step, 0);
    } else if (step == TT_OPEN_STEP) {
        emit_with_map(tag, 1, is_main, 0, opts.chunks, opts.chunk_count);
    } else {
        emit_with_map(tag | tt_ring_pack(0, TT_HAS_STEP, 0, 0), 2, (uint64_t)step, is_main, opts.chunks,
                      opts.chunk_count);
    }
    if (kind == TT_EV_ITER_END && !opts.auxiliary)
        tt_chosen_steps_end();
}

void tt_emit_switch(unsigned kind, bool on)
{
    emit(tt_ring_pack(kind, 0, 0, on), 0, 0, 0);
}

void tt_emit_iter_start(int64_t step, const tt_iter_opts *opts)
{
    emit_iter(TT_EV_ITER_START, step, opts);
}

void tt_emit_iter_end(int64_t step, const tt_iter_opts *opts)
{
    emit_iter(TT_EV_ITER_END, step, opts);
}
