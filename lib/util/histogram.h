/* Lengths of time, for percentiles within 1%. Its size follows the range of the values, not their number. */
#ifndef TT_UTIL_HISTOGRAM_H
#define TT_UTIL_HISTOGRAM_H

#include "base/vec.h"

/* Zero-initialised means empty. Many have only one value, and then no memory. */
typedef struct {
    uint64_t *bins;
    uint32_t first, len;
    uint64_t count;
    int64_t min, max;
} tt_histogram;

/* 64 bins to a doubling. */
static inline uint32_t tt_bin_of(int64_t value)
{
    unsigned shift = value < 128 ? 0 : 57 - (unsigned)__builtin_clzll((uint64_t)value);
    return shift * 64 + (uint32_t)(value >> shift);
}

bool tt_histogram_add_slowly(tt_histogram *histogram, int64_t value);

/* `value` is not negative. False when memory runs out. */
static inline bool tt_histogram_add(tt_histogram *h, int64_t value)
{
    uint32_t at = tt_bin_of(value) - h->first;
    if (TT_UNLIKELY(at >= h->len))
        return tt_histogram_add_slowly(h, value);
    h->bins[at]++;
    h->count++;
    h->min = TT_MIN(h->min, value);
    h->max = TT_MAX(h->max, value);
    return true;
}

bool tt_histogram_merge(tt_histogram *into, const tt_histogram *from);
/* The least value that `percent` of them do not exceed. It must not be empty. */
int64_t tt_histogram_percentile(const tt_histogram *histogram, unsigned percent);

#endif
