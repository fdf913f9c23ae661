/* The running capture's rings: lent to threads, read by the writer, and lent again when a thread ends. */
#ifndef TT_THREAD_RINGS_H
#define TT_THREAD_RINGS_H

#include <stddef.h>

#include "ring/ring.h"

/* A page of its own, which a child gets zeroed even from a bare clone that runs no fork handlers. Such a child must
 * keep away from the memory that its parent shares with a recorder. */
typedef struct {
    /* Changes when a capture begins or ends, which tells a thread that its ring is no longer read. */
    alignas(4096) _Atomic uint64_t generation;
} tt_private_page;

extern __attribute__((visibility("hidden"))) tt_private_page tt_rings_page;

static inline bool tt_rings_are_ours(void)
{
    return tt_rings_page.generation != 0;
}

/* Unlike the opposite of that, false before the library's constructor has run. */
bool tt_rings_are_a_copy(void);

/* Whether the capture has more than one ring. */
extern __attribute__((visibility("hidden"))) atomic_bool tt_rings_several;
/* Asks the process's own writer to drain them. */
extern tt_wakeup tt_rings_wakeup;

typedef struct {
    tt_ring *ring;
    uint64_t generation;
    bool may_grow; /* A thread that half fills it can ask for a larger one. */
} tt_loan;

/* In words. */
typedef struct {
    uint64_t first; /* For a thread's first event. */
    uint64_t
        busy; /* For a thread that half fills its ring. With 0, every thread gets `first`, however many there are. */
} tt_ring_sizes;

/* When the library is loaded. */
void tt_rings_prepare(void);
/* Starts lending rings. If the link is open, they are shared through it. */
void tt_rings_open(tt_ring_sizes sizes);
/* Stops lending, and releases the threads that wait for room. The rings can still be drained. */
void tt_rings_close(void);
/* Frees the rings, once closed and no longer drained. One that is still on loan is freed when it comes back. */
void tt_rings_discard(void);

/* Each of these lends a ring, which may still hold another thread's events. They give 0 or an errno value: ESHUTDOWN if
 * none are being lent, and ENOBUFS if the rings have taken all the memory that they may. */
int tt_rings_borrow_first(tt_loan *loan);
/* In place of one of `words` words. */
int tt_rings_borrow_busy(uint64_t words, tt_loan *loan);
int tt_rings_borrow_at_least(uint64_t words, tt_loan *loan);
void tt_rings_give_back(tt_ring *ring);
/* NULL past the last. Rings are only ever appended. */
tt_ring *tt_rings_at(size_t index, uint64_t *capacity);

/* Around a fork. The child is left with no rings. */
void tt_rings_before_fork(void);
void tt_rings_after_fork(bool in_child);

#endif
