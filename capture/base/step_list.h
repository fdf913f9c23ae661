/* Lists of steps, as in "3,7,10-20,30-": the same when recording and when reading. */
#ifndef TT_BASE_STEP_LIST_H
#define TT_BASE_STEP_LIST_H

#include <stdbool.h>
#include <stdint.h>

enum { TT_MOST_CHOSEN_RANGES = 256 }; /* When recording. */

typedef struct {
    int64_t first, last;
} tt_step_span;

/* Reads one item, and leaves `*at` on the comma or the NUL after it. The range may run backwards. */
bool tt_take_step_span(const char **at, tt_step_span *span);

#endif
