/* How a program's threads know that whoever takes their events is at work. */
#ifndef TT_RING_HEARTBEAT_H
#define TT_RING_HEARTBEAT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A writer's signs of life. A recorder's is shared by its whole job, which therefore waits only once. */
typedef struct {
    _Atomic uint64_t beats;
    _Atomic uint64_t given_up_at; /* The count of beats, plus one, at which a wait was last given up. */
    atomic_bool has_stalled;      /* The first wait has run out. */
} tt_heartbeat;

static inline void tt_heartbeat_send(tt_heartbeat *heartbeat)
{
    atomic_fetch_add_explicit(&heartbeat->beats, 1, memory_order_relaxed);
}

/* Whether a wait has been given up, and the writer has shown no sign of life since. */
static inline bool tt_is_stalled(const tt_heartbeat *heartbeat)
{
    return heartbeat->given_up_at == heartbeat->beats + 1;
}

#endif
