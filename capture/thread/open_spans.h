/* The ops and modules that each thread is in. They are followed only once an adapter has asked. */
#ifndef TT_THREAD_OPEN_SPANS_H
#define TT_THREAD_OPEN_SPANS_H

#include <stdatomic.h>
#include <tracetool/adapter.h>

#include "base/vec.h"

extern __attribute__((visibility("hidden"))) atomic_bool tt_follows_open_spans;

void tt_open_spans_push(unsigned kind, tt_name name, tt_span span);
void tt_open_spans_pop(tt_span span);

/* Returns the span. */
static inline tt_span tt_open_spans_enter(unsigned kind, tt_name name, tt_span span)
{
    if (TT_UNLIKELY(atomic_load_explicit(&tt_follows_open_spans, memory_order_relaxed)))
        tt_open_spans_push(kind, name, span);
    return span;
}

static inline void tt_open_spans_leave(tt_span span)
{
    if (TT_UNLIKELY(atomic_load_explicit(&tt_follows_open_spans, memory_order_relaxed)))
        tt_open_spans_pop(span);
}

#endif
