/* How a block's ticks become nanoseconds. */
#ifndef TT_FORMAT_CLOCK_H
#define TT_FORMAT_CLOCK_H

#include <stdint.h>

/* A straight line through one calibration pair. */
typedef struct {
    int64_t tick;
    int64_t ns;
    uint64_t scale; /* Nanoseconds a tick, times 2^32. Below 2^63. */
} tt_clock;

/* For times that are nanoseconds already. */
#define TT_CLOCK_NS ((tt_clock){0, 0, UINT64_C(1) << 32})

/* Rounds down. Wraps on absurd input, which a reader then finds outside the block's range. */
static inline int64_t tt_clock_ns(const tt_clock *clock, int64_t tick)
{
    __int128_t ticks = (int64_t)((uint64_t)tick - (uint64_t)clock->tick);
    return (int64_t)((uint64_t)clock->ns + (uint64_t)(ticks * (int64_t)clock->scale >> 32));
}

#endif
