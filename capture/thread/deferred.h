/* Memory events that found no room. Dropping a free would leave every later level too high, so they wait here, in
 * order, until a thread has room again. A block that is born and dies meanwhile is lost. */
#ifndef TT_THREAD_DEFERRED_H
#define TT_THREAD_DEFERRED_H

#include "thread/hot.h"

/* While it is set, every thread's memory events come this way, to keep their order. */
extern __attribute__((visibility("hidden"))) atomic_bool tt_deferring;

__attribute__((noinline)) void tt_emit_memory_slowly(uint64_t tag, unsigned count, uint64_t address, uint64_t size);

HOT void emit_memory(uint64_t tag, unsigned count, uint64_t address, uint64_t size)
{
    order_after_other_threads();
    if (TT_LIKELY(!atomic_load_explicit(&tt_deferring, memory_order_relaxed)) && has_room(2 + count))
        append(tag, count, address, size);
    else
        tt_emit_memory_slowly(tag, count, address, size);
}

/* For a new capture, or in a forked child. Those that still waited have been counted as lost. */
void tt_deferred_forget(bool in_child);

#endif
