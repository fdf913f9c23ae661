/* How long a thread of the program waits for whoever takes its events: a recorder, or the process's own writer. */
#ifndef TT_CORE_PATIENCE_H
#define TT_CORE_PATIENCE_H

#include <stdatomic.h>

#include <tracetool/capture.h>

/* The longest wait for a writer that shows no sign of life, and the longest after one such. */
#define TT_FIRST_WAIT_NS INT64_C(5000000000)
#define TT_LATER_WAIT_NS INT64_C(200000000)
/* How long to sleep before asking again. */
#define TT_WAIT_SLICE_NS INT64_C(50000000)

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

/* Zero-initialised means that it has not begun. */
typedef struct {
    bool is_for_disk; /* The program has asked for it, so it waits in full even if it would rather drop events. */
    uint64_t beats;
    int64_t waited_ns, asked_at;
} tt_wait;

void tt_patience_set(tt_when_full when_full);
tt_when_full tt_patience(void);
/* Whether to sleep for another slice. Call it between tt_enter and tt_leave. */
bool tt_wait_goes_on(tt_wait *wait, tt_pulse *pulse);

/* Whether a wait has been given up, and the writer has shown no sign of life since. */
static inline bool tt_is_stalled(const tt_pulse *pulse)
{
    return pulse->given_up_at == pulse->beats + 1;
}

#endif
