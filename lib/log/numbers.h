/* The numbers that a stream's marks stand for. A capture marks a step before it knows whether that trains or
 * evaluates, and says afterwards how the marks are to be read. */
#ifndef TT_LOG_NUMBERS_H
#define TT_LOG_NUMBERS_H

#include "core/trace.h"

/* From `mark` on, up to the next run's, steps are numbered `number`, `number + stride` and so on. */
typedef struct {
    int64_t mark, number, stride;
} tt_number_run;

/* In order of marks. Zero-initialised means that each mark is its number. */
typedef TT_VEC(tt_number_run) tt_number_runs;

/* Takes the value of a "tt.renumber"; a malformed one is ignored. False when memory runs out. */
bool tt_add_number_run(tt_number_runs *runs, tt_str text);
int64_t tt_number_of_mark(const tt_number_runs *runs, int64_t mark);
/* Takes the marks of one run off the front of `marks`, and gives the least and the greatest of their numbers. False
 * once `marks` is empty. */
bool tt_take_numbers(const tt_number_runs *runs, tt_step_span *marks, tt_step_span *numbers);

#endif
