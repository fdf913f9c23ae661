/* A thread's own state, and all that happens on it when an event cannot simply be appended. */
#ifndef TT_THREAD_THREAD_H
#define TT_THREAD_THREAD_H

#include "thread/rings.h"

typedef struct {
    tt_loan loan;
    uint64_t head, mask; /* Copies of the ring's. */
    uint64_t limit;      /* Events that end by this position need no further check. Zero forces the checks. */
    uint64_t next_span;
    int64_t next_try; /* By the monotonic clock: when to ask again for a ring that was not to be had. */
    tt_ring_context context;
    bool has_row;   /* The thread has its lane, or a row of its own. */
    bool announced; /* The ring has this context. */
    bool ending;    /* The thread's destructors have begun. */
    uint8_t depth;  /* How deep the thread is in calls into the library. */
} tt_thread;

/* Initial-exec makes it one instruction to reach, also in a shared library. */
extern _Thread_local tt_thread tt_self __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* Makes room for `words` words at tt_self.head, borrowing a ring or waiting if need be. If there is none to be had, it
 * counts `events` as lost. An end may use the part of a full ring that is kept so that spans stay paired. */
bool tt_thread_reserve(uint64_t words, uint64_t events, bool is_end);

/* These two bracket whatever takes a lock, allocates or calls the system on a thread of the program. They keep errno
 * and hold off cancellation. Events in between, as from a hook in malloc, are the library's own and are ignored. */
typedef struct {
    int error, cancel_state;
} tt_host_state;

tt_host_state tt_enter(void);
void tt_leave(tt_host_state saved);

/* Gives back the ring of a thread that is ending. */
void tt_thread_end(void);

/* In the child, for the thread that forked. */
void tt_thread_after_fork(void);

/* For unloading: a thread that ends later must not call code that is gone. */
void tt_threads_forget(void);

#endif
