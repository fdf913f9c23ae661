/* How a program's threads know that whoever takes their events is at work. */
#ifndef TT_RING_PULSE_H
#define TT_RING_PULSE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A writer's signs of life. A recorder's is shared by its whole job, which therefore waits only once. */
typedef struct {
    _Atomic uint64_t beats;
    _Atomic uint64_t given_up_at; /* The count of beats, plus one, at which a wait was last given up. */
    atomic_bool has_stalled;      /* The first wait has run out. */
} tt_pulse;

static inline void tt_pulse_beat(tt_pulse *pulse)
{
    atomic_fetch_add_explicit(&pulse->beats, 1, memory_order_relaxed);
}

/* Whether a wait has been given up, and the writer has shown no sign of life since. */
static inline bool tt_is_stalled(const tt_pulse *pulse)
{
    return pulse->given_up_at == pulse->beats + 1;
}

#endif
