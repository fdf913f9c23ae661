/* Whether a process keeps growing by more than its tensors explain. A resident size is not exact, as a line's live
 * bytes are: the heap keeps what is freed, gives it back in bursts, and takes many steps to settle. */
#ifndef TT_MEMORY_RESIDENT_H
#define TT_MEMORY_RESIDENT_H

#include <stddef.h>

#include "analysis/memory/growth.h"

enum { TT_RESIDENT_POINTS = 256, TT_LEAST_READINGS = 12 };

typedef struct {
    int64_t bytes;
    tt_when when;
} tt_resident_point;

/* Zero-initialised means empty. */
typedef struct {
    uint64_t readings;
    int64_t first_step;
    uint64_t place;      /* Of the latest reading, in steps from the first. Not every step has one. */
    unsigned point_bits; /* Each point is the lowest reading of 2 to this many steps. */
    tt_resident_point points[TT_RESIDENT_POINTS];
    int64_t swing;     /* The most that tensors took between two readings, and gave back. */
    int64_t explained; /* The most that tensors have accounted for. */
    int64_t last;      /* The latest resident size. */
} tt_resident;

typedef struct {
    int64_t resident;     /* Without the pages of files and of shared memory. */
    int64_t level, peak;  /* Of the host's tensors: now, and the highest since the last reading. */
    int64_t tensor_count; /* On any device. */
    tt_when when;
} tt_resident_reading;

typedef enum {
    TT_RESIDENT_STEADY,
    TT_RESIDENT_GROWS,
    TT_RESIDENT_UNSETTLED, /* It is still rising, but as a heap that warms up or a cache that fills may. */
    TT_RESIDENT_TOO_SHORT,
} tt_resident_verdict;

void tt_resident_add(tt_resident *resident, tt_resident_reading reading);
/* `has_suspect`: something is known to pile up, so less growth will do. Sets `gain` if it grows or is unsettled. */
tt_resident_verdict tt_resident_judge(const tt_resident *resident, bool has_suspect, tt_gain *gain);

#endif
