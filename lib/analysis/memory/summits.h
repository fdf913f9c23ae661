/* The highest level of each account in a window of a log. */
#ifndef TT_MEMORY_SUMMITS_H
#define TT_MEMORY_SUMMITS_H

#include "base/vec.h"

typedef struct {
    uint64_t account; /* A hash of its session's and its device's names. */
    int64_t bytes, time;
} tt_summit;

typedef TT_VEC(tt_summit) tt_summits;

#endif
