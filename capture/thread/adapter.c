/* The events of adapter.h. */
#include <tracetool/adapter.h>

#include "thread/chosen_steps.h"
#include "thread/deferred.h"
#include "thread/link.h"
#include "thread/open_spans.h"

enum { TENSOR_WORDS = 4, PAST_WORDS = 2 + TT_VALUES };

_Static_assert((int)TT_SPAN_OP == TT_EV_OP && (int)TT_SPAN_SCOPE == TT_EV_SCOPE && (int)TT_SPAN_CALL == TT_EV_CALL &&
                   (int)TT_SPAN_KERNEL == TT_EV_KERNEL && (int)TT_SPAN_COPY == TT_EV_COPY &&
                   (int)TT_SPAN_FILL == TT_EV_FILL && (int)TT_SPAN_WAIT == TT_EV_DEVICE_NOTE &&
                   (int)TT_SPAN_MODULE == TT_EV_MODULE && (int)TT_SPAN_COLLECTION == TT_EV_COLLECTION &&
                   (int)TT_SPAN_FRAME == TT_EV_FRAME,
               "a span's kind is its number in the log");

static unsigned known_kind(tt_span_kind kind)
{
    return tt_begins_span(kind) ? (unsigned)kind : TT_EV_OTHER;
}

tt_span tt_emit_span_begin(tt_span_kind kind, tt_name name)
{
    return tt_open_spans_enter(kind, name, begin_span(known_kind(kind), name));
}

void tt_emit_line(tt_name line, bool resumed)
{
    if (TT_UNLIKELY(resumed))
        emit(tt_ring_pack(TT_EV_LINE, HAS(TT_V_RESUMED), line.id, 0), 1, 1, 0);
    else
        emit(tt_ring_pack(TT_EV_LINE, 0, line.id, 0), 0, 0, 0);
}

void tt_emit_lasting_mark(tt_name name)
{
    emit(tt_ring_pack(TT_RING_LASTING_MARK, 0, name.id, 0), 0, 0, 0);
}

void tt_emit_weight(tt_name owner, uint64_t storage, uint64_t size)
{
    order_after_other_threads();
    emit(tt_ring_pack(TT_EV_WEIGHT, HAS(TT_V_ADDRESS) | HAS(TT_V_SIZE), owner.id, 0), 2, storage, size);
}

HOT bool reserve(uint64_t words, uint64_t events)
{
    return has_room(words) || tt_thread_reserve(words, events, false);
}

/* Ops come too far apart for the processor to see the pattern, and the writer's core has had these lines last. */
HOT void fetch_ahead(const draft *event)
{
    __builtin_prefetch(&event->ring->words[(event->head + 24) & event->mask], 1);
    __builtin_prefetch(&event->ring->words[(event->head + 32) & event->mask], 1);
}

HOT uint64_t words_of(tt_variant variant)
{
    return variant.len ? 1 + (TT_MIN(variant.len, TT_MOST_VARIANT) + sizeof(uint64_t) - 1) / sizeof(uint64_t) : 0;
}

HOT unsigned flag_of(tt_variant variant)
{
    return variant.len ? TT_RING_HAS_VARIANT : 0;
}

HOT void put_variant(draft *event, tt_variant variant)
{
    size_t len = TT_MIN(variant.len, TT_MOST_VARIANT), at = 0;
    uint64_t word;
    if (!len)
        return;
    put(event, len);
    for (; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, variant.text + at, sizeof word);
        put(event, word);
    }
    if (at < len) {
        word = 0;
        memcpy(&word, variant.text + at, len - at);
        put(event, word);
    }
}

/* `variants` may be NULL. */
HOT void put_tensors(draft *event, unsigned kind, uint64_t tick, const tt_tensor *tensors, const tt_variant *variants,
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tt_variant variant = variants ? variants[i] : (tt_variant){0};
        put(event, tt_ring_pack(kind, HAS(TT_V_ADDRESS) | HAS(TT_V_TENSOR) | flag_of(variant), tensors[i].name.id, 0));
        put(event, tick);
        put(event, tensors[i].storage);
        put(event, tensors[i].id);
        put_variant(event, variant);
    }
}

HOT tt_span call_op(tt_name op, tt_variant variant, tt_sequence sequence, const tt_tensor *inputs, size_t count)
{
    if (!reserve(5 + words_of(variant) + TENSOR_WORDS * TT_MIN(count, TT_MAX_RING_WORDS), 2 + count))
        return (tt_span){0};
    uint64_t id = new_span_id(), tick = (uint64_t)tt_ticks();
    unsigned has = sequence.number < 0 ? 0 : HAS(TT_V_SEQUENCE) | HAS(TT_V_SEQUENCE_THREAD);
    draft event = {tt_self.loan.ring, tt_self.head, tt_self.mask};
    put(&event, tt_ring_pack(TT_EV_OP, has | flag_of(variant), op.id, 0));
    put(&event, tick);
    put(&event, id);
    if (has) {
        put(&event, (uint64_t)sequence.number);
        put(&event, sequence.thread);
    }
    put_variant(&event, variant);
    put_tensors(&event, TT_EV_INPUT, tick, inputs, NULL, count);
    publish(&event);
    fetch_ahead(&event);
    return tt_open_spans_enter(TT_EV_OP, op, (tt_span){id});
}

tt_span tt_emit_op_call(tt_name op, tt_sequence sequence, const tt_tensor *inputs, size_t count)
{
    return call_op(op, (tt_variant){0}, sequence, inputs, count);
}

tt_span tt_emit_varying_op_call(tt_name op, tt_variant variant, tt_sequence sequence, const tt_tensor *inputs,
                                size_t count)
{
    return call_op(op, variant, sequence, inputs, count);
}

tt_span tt_emit_varying_scope_begin(tt_name name, tt_variant variant)
{
    if (!reserve(3 + words_of(variant), 2))
        return (tt_span){0};
    uint64_t id = new_span_id();
    draft event = begin(tt_ring_pack(TT_EV_SCOPE, flag_of(variant), name.id, 0));
    put(&event, id);
    put_variant(&event, variant);
    publish(&event);
    return (tt_span){id};
}

tt_span tt_emit_task_scope_begin(tt_name name, uint64_t task)
{
    if (!reserve(4, 2))
        return (tt_span){0};
    uint64_t id = new_span_id();
    append(tt_ring_pack(TT_EV_SCOPE, HAS(TT_V_TASK), name.id, 0), 2, id, task);
    return (tt_span){id};
}

HOT void return_from_op(tt_span span, const tt_tensor *outputs, const tt_variant *variants, size_t count)
{
    uint64_t end = tt_ring_pack(TT_EV_END, 0, 0, 0), words = 3 + TENSOR_WORDS * TT_MIN(count, TT_MAX_RING_WORDS);
    for (size_t i = 0; variants && i < count; i++)
        words += words_of(variants[i]);
    tt_open_spans_leave(span);
    if (!may_end(span))
        return;
    if (!count || !reserve(words, count)) {
        emit(end, 1, span.id, 0);
        return;
    }
    uint64_t tick = (uint64_t)tt_ticks();
    draft event = {tt_self.loan.ring, tt_self.head, tt_self.mask};
    put_tensors(&event, TT_EV_OUTPUT, tick, outputs, variants, count);
    put(&event, end);
    put(&event, tick);
    put(&event, span.id);
    publish(&event);
    fetch_ahead(&event);
}

void tt_emit_op_return(tt_span span, const tt_tensor *outputs, size_t count)
{
    return_from_op(span, outputs, NULL, count);
}

void tt_emit_varying_op_return(tt_span span, const tt_tensor *outputs, const tt_variant *variants, size_t count)
{
    return_from_op(span, outputs, variants, count);
}

uint64_t tt_now(void)
{
    return (uint64_t)tt_ticks();
}

void tt_emit_past_span(const tt_past_span *span)
{
    if (!reserve(PAST_WORDS, 2))
        return;
    draft event = begin(tt_ring_pack(TT_RING_PAST, TT_HAS_VALUES, span->name.id, (uint16_t)known_kind(span->kind)));
    put(&event, span->start);
    put(&event, span->end);
    put(&event, span->correlation);
    put(&event, span->thread);
    publish(&event);
}

void tt_emit_lost(uint64_t count)
{
    if (count && reserve(3, count))
        append(tt_ring_pack(TT_EV_LOST, HAS(TT_V_LOST), 0, 0), 1, count, 0);
}

void tt_emit_sample(tt_name place, uint32_t thread, uint64_t interval_ns)
{
    emit(tt_ring_pack(TT_EV_SAMPLE, HAS(TT_V_INTERVAL) | HAS(TT_RING_THREAD), place.id, 0), 2, interval_ns, thread);
}

void tt_emit_segment_alloc(tt_name allocator, uint64_t address, uint64_t size)
{
    emit_memory(tt_ring_pack(TT_EV_SEGMENT_ALLOC, HAS(TT_V_ADDRESS) | HAS(TT_V_SIZE), allocator.id, 0), 2, address,
                size);
}

void tt_emit_segment_free(tt_name allocator, uint64_t address, uint64_t size)
{
    emit_memory(tt_ring_pack(TT_EV_SEGMENT_FREE, HAS(TT_V_ADDRESS) | HAS(TT_V_SIZE), allocator.id, 0), 2, address,
                size);
}

void tt_emit_mem_reusable(tt_name allocator, uint64_t address)
{
    emit_memory(tt_ring_pack(TT_EV_REUSABLE, HAS(TT_V_ADDRESS), allocator.id, 0), 1, address, 0);
}

void tt_iter_cancel(int64_t step)
{
    if (tt_capturing())
        emit(tt_ring_pack(TT_RING_CANCEL, TT_HAS_STEP, 0, 0), 1, (uint64_t)step, 0);
}

void tt_iter_renumber(int64_t mark, int64_t number, int16_t stride)
{
    if (!tt_capturing())
        return;
    uint64_t tag = tt_ring_pack(TT_RING_RENUMBER, TT_HAS_STEP | HAS(0), 0, (uint16_t)stride);
    emit(tag, 2, (uint64_t)mark, (uint64_t)number);
    if (tt_chosen_steps_renumber(mark, number, stride))
        tt_emit_iter_start(mark, NULL);
}

void tt_iter_is_empty(bool is_empty)
{
    if (tt_rings_are_ours())
        atomic_store_explicit(&tt_link_page()->step_is_empty, is_empty, memory_order_relaxed);
}
