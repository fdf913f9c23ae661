/* The ops and modules that each thread is in. They are followed only once an adapter has asked. */
#ifndef TT_THREAD_OPEN_SPANS_H
#define TT_THREAD_OPEN_SPANS_H

#include <stdatomic.h>
#include <tracetool/adapter.h>

#include "base/vec.h"

extern __attribute__((visibility("hidden"))) atomic_bool tt_follows_whereabouts;

void tt_whereabouts_push(unsigned kind, tt_name name, tt_span span);
void tt_whereabouts_pop(tt_span span);

/* Returns the span. */
static inline tt_span tt_whereabouts_enter(unsigned kind, tt_name name, tt_span span)
{
    if (TT_UNLIKELY(atomic_load_explicit(&tt_follows_whereabouts, memory_order_relaxed)))
        tt_whereabouts_push(kind, name, span);
    return span;
}

static inline void tt_whereabouts_leave(tt_span span)
{
    if (TT_UNLIKELY(atomic_load_explicit(&tt_follows_whereabouts, memory_order_relaxed)))
        tt_whereabouts_pop(span);
}

#endif
