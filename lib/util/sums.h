/* Sizes and times come from files, so their sums must be allowed to wrap. */
#ifndef TT_UTIL_SUMS_H
#define TT_UTIL_SUMS_H

#include <stdint.h>

static inline int64_t tt_plus(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t tt_minus(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

#endif
