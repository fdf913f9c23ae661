/* The clock that stamps events, and the line that turns its ticks into nanoseconds since the epoch. */
#ifndef TT_RING_TICKS_H
#define TT_RING_TICKS_H

#include <stdbool.h>

#include "base/now.h"
#include "format/clock.h"

/* Otherwise ticks are CLOCK_MONOTONIC's nanoseconds. */
extern __attribute__((visibility("hidden"))) bool tt_ticks_are_cycles;

/* Picks the clock, once for the life of the process. Not thread-safe. */
void tt_ticks_choose(void);
/* In its place: takes a recorder's clock. */
void tt_ticks_adopt(bool cycles);
/* tt_monotonic_ns out of line, so that the hot path needs no room on the stack for it. */
int64_t tt_monotonic_ticks(void);

static inline int64_t tt_ticks(void)
{
    if (__builtin_expect(tt_ticks_are_cycles, 1)) {
#if defined(__x86_64__)
        return (int64_t)__builtin_ia32_rdtsc();
#elif defined(__aarch64__)
        int64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
#endif
    }
    return tt_monotonic_ticks();
}

/* Keeps the processor from moving a read of the counter past this point. */
static inline void tt_ticks_fence(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb ld\n\tisb" ::: "memory");
#endif
}

/* A tick above that of everything before the call, and not above that of anything after it. */
int64_t tt_ticks_boundary(void);

/* Joins straight lines end to end, one for each block, so that time neither jumps nor drifts. */
typedef struct {
    tt_clock last; /* The last line, from where it ended. */
    int64_t epoch; /* The wall clock less the monotonic clock at the start. Later changes of date are ignored. */
} tt_timeline;

void tt_timeline_start(tt_timeline *timeline);
/* The line from where the last one ended up to `until`, a tick in the past. */
tt_clock tt_timeline_extend(tt_timeline *timeline, int64_t until);
/* Begins the next line at the present, after the counter has been reset. */
void tt_timeline_restart(tt_timeline *timeline);

#endif
