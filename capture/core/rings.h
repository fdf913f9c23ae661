/* The running capture's rings: lent to threads, read by the writer, and lent again when a thread ends. */
#ifndef TT_CORE_RINGS_H
#define TT_CORE_RINGS_H

#include <stddef.h>

#include "core/ring.h"

/* Changes when a capture begins or ends, which tells a thread that its ring is no longer read. */
extern __attribute__((visibility("hidden"))) _Atomic uint64_t tt_rings_generation;
/* Whether the capture has more than one ring. */
extern __attribute__((visibility("hidden"))) atomic_bool tt_rings_several;
/* Asks the writer to drain them. */
extern tt_bell tt_rings_bell;

typedef struct {
    tt_ring *ring;
    uint64_t generation;
    bool drop; /* When it is full. */
} tt_loan;

/* Starts lending rings of at least `words` words. */
void tt_rings_open(uint64_t words, bool drop);
/* Stops lending, and releases the threads that wait for room. The rings can still be drained. */
void tt_rings_close(void);
/* Frees the rings, once closed and no longer drained. One that is still on loan is freed when it comes back. */
void tt_rings_discard(void);

/* Lends a ring of at least `words` words, which may still hold another thread's events. 0, ESHUTDOWN or ENOMEM. */
int tt_rings_borrow(uint64_t words, tt_loan *loan);
void tt_rings_give_back(tt_ring *ring);
/* NULL past the last. Rings are only ever appended. */
tt_ring *tt_rings_at(size_t index);

/* Around a fork. The child is left with no rings. */
void tt_rings_before_fork(void);
void tt_rings_after_fork(bool in_child);

#endif
