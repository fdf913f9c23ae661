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

void tt_growth_add(tt_growth *growth, int64_t value);
bool tt_keeps_growing(const tt_growth *growth);

#endif
