/* Whether a series, seen one value at a time, keeps growing. It takes the same few bytes however long it is. */
#ifndef TT_MEMORY_GROWTH_H
#define TT_MEMORY_GROWTH_H

#include <stdbool.h>
#include <stdint.h>

enum { TT_GROWTH_PARTS = 16, TT_LEAST_SERIES = 4 };

/* Zero-initialised means empty. */
typedef struct {
    uint64_t count;
    int64_t first, last, highest;
    uint64_t rises, last_rise, longest_wait;
    unsigned part_bits; /* Parts double in length as the series does. */
    int64_t low[TT_GROWTH_PARTS], high[TT_GROWTH_PARTS];
} tt_growth;

/* When a value was taken. */
typedef struct {
    int64_t step, time;
} tt_when;

/* A series, and the end of it that follows its longest standstill. Zero-initialised means empty. */
typedef struct {
    tt_growth whole, late;
    tt_when late_start, last;
    uint64_t standstill;
} tt_trend;

typedef struct {
    double bytes;
    tt_when from, to;
} tt_gain;

void tt_trend_add(tt_trend *trend, int64_t value, tt_when when);
/* If it does, `gain` is what it has gained since it began to. `start` is when the first value was taken.
 * Without `may_begin_late`, only the whole series counts. */
bool tt_keeps_growing(const tt_trend *trend, tt_when start, bool may_begin_late, tt_gain *gain);

#endif
