/* The highest level of each account in a window of a log. */
#ifndef TT_MEMORY_WINDOW_PEAKS_H
#define TT_MEMORY_WINDOW_PEAKS_H

#include "base/vec.h"

typedef struct {
    uint64_t account; /* A hash of its session's and its device's names. */
    int64_t bytes, time;
} tt_window_peak;

typedef TT_VEC(tt_window_peak) tt_window_peaks;

#endif
