/* Wakes one sleeping thread. It is a plain word, so it also works in memory that processes share. */
#ifndef TT_RING_WAKEUP_H
#define TT_RING_WAKEUP_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic uint32_t rung;
} tt_bell;

/* Makes no system call if the last ring has not been heard yet. Neither call changes errno. */
void tt_bell_ring(tt_bell *bell);
/* Returns once the bell has rung since the last wait, after `timeout_ns`, or for no reason. */
void tt_bell_wait(tt_bell *bell, int64_t timeout_ns);

#endif
