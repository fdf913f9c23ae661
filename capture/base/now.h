/* The system's clocks, in nanoseconds. */
#ifndef TT_BASE_NOW_H
#define TT_BASE_NOW_H

#include <stdint.h>
#include <time.h>

#define TT_NS_PER_SECOND INT64_C(1000000000)

static inline int64_t tt_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * TT_NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t tt_monotonic_ns(void)
{
    return tt_now_ns(CLOCK_MONOTONIC);
}

/* The time `ns` from now, as a timed wait takes it. */
static inline struct timespec tt_deadline(clockid_t clock, int64_t ns)
{
    int64_t end = tt_now_ns(clock) + ns;
    return (struct timespec){end / TT_NS_PER_SECOND, end % TT_NS_PER_SECOND};
}

#endif
