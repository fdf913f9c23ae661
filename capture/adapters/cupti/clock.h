/* From CUPTI's clock to ours, by interpolating between readings of both.
 *
 * CUPTI can be given a clock instead, but cannot be made to forget it, and gives wrong device times after being given
 * a second one. That would spoil the results of a profiler that comes after us. */
#ifndef TT_CUPTI_CLOCK_H
#define TT_CUPTI_CLOCK_H

#include "adapters/cupti/library.h"

typedef struct {
    uint64_t theirs, ours;
} tt_reading;

typedef struct {
    tt_reading readings[1024]; /* Ascending. The older they are, the sparser. */
    size_t count;
} tt_cupti_clock;

/* Call it several times a second, since CUPTI's clock is the adjustable one, and before converting recent times. */
void tt_cupti_clock_read(tt_cupti_clock *clock, const tt_cupti *cupti);
/* Zero for a time that is not from the period of the readings. */
uint64_t tt_cupti_clock_convert(const tt_cupti_clock *clock, uint64_t theirs);

#endif
