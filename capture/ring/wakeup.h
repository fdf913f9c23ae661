/* Wakes one sleeping thread. It is a plain word, so it also works in memory that processes share. */
#ifndef TT_RING_WAKEUP_H
#define TT_RING_WAKEUP_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic uint32_t is_signalled;
} tt_wakeup;

/* Makes no system call if the last signal has not been taken yet. Neither call changes errno. */
void tt_wakeup_signal(tt_wakeup *wakeup);
/* Returns once it has been signalled since the last wait, after `timeout_ns`, or for no reason. */
void tt_wakeup_wait(tt_wakeup *wakeup, int64_t timeout_ns);

#endif
