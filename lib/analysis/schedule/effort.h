/* How much a stage of the search may do. Stages share out counted work, never time, so a search takes the same path on
 * every machine, and the clock only ends it. */
#ifndef TT_SCHEDULE_EFFORT_H
#define TT_SCHEDULE_EFFORT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/now.h"

typedef struct {
    int64_t deadline;
    int64_t left;      /* For the stage in hand. A unit is about one edge looked at. */
    int64_t unclocked; /* Spent since the clock was read. */
    bool is_over;      /* The time is up, or `failed`. */
    bool failed;       /* Memory ran out. */
} tt_effort;

/* Whether the stage may go on. */
static inline bool tt_spend(tt_effort *effort, int64_t units)
{
    effort->left -= units;
    effort->unclocked += units;
    if (effort->unclocked > 1 << 15) {
        effort->unclocked = 0;
        effort->is_over |= tt_monotonic_ns() >= effort->deadline;
    }
    return effort->left > 0 && !effort->is_over;
}

/* For the calls that return false when memory runs out. */
static inline bool tt_effort_allocated(tt_effort *effort, bool ok)
{
    effort->failed |= !ok;
    effort->is_over |= !ok;
    return ok;
}

/* SplitMix64's output for a state. */
static inline uint64_t tt_splitmix64(uint64_t z)
{
    z = (z + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

#endif
