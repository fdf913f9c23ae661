/* The running capture's rings: lent to threads, read by the writer, and lent again when a thread ends. */
#ifndef TT_CORE_RINGS_H
#define TT_CORE_RINGS_H

#include <stddef.h>

#include "core/ring.h"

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
extern tt_bell tt_rings_bell;

typedef struct {
    tt_ring *ring;
    uint64_t generation;
    uint64_t busy_words; /* A thread that half fills a smaller ring trades it for one of this size. */
    bool drop;           /* When it is full. */
} tt_loan;

/* When the library is loaded. */
void tt_rings_prepare(void);
/* Starts lending rings of at least `words` words. If the link is open, they are shared through it. */
void tt_rings_open(uint64_t words, uint64_t busy_words, bool drop);
/* Stops lending, and releases the threads that wait for room. The rings can still be drained. */
void tt_rings_close(void);
/* Frees the rings, once closed and no longer drained. One that is still on loan is freed when it comes back. */
void tt_rings_discard(void);

/* Lends a ring of at least `words` words, which may still hold another thread's events. 0 or an errno value,
 * which is ESHUTDOWN if none are being lent. */
int tt_rings_borrow(uint64_t words, tt_loan *loan);
void tt_rings_give_back(tt_ring *ring);
/* NULL past the last. Rings are only ever appended. */
tt_ring *tt_rings_at(size_t index, uint64_t *capacity);

/* Around a fork. The child is left with no rings. */
void tt_rings_before_fork(void);
void tt_rings_after_fork(bool in_child);

#endif
