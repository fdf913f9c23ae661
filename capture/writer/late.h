/* Spans that are reported after they are over, such as a device's. They get blocks of their own. */
#ifndef TT_WRITER_LATE_H
#define TT_WRITER_LATE_H

#include "writer/history.h"

enum { TT_MOST_LATE_SPANS = TT_MAX_BLOCK_EVENTS / 2 };

typedef struct tt_launch_tick tt_launch_tick;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_event) spans; /* Each a TT_RING_PAST, on the track that it is about. */
    TT_VEC(tt_event) edges;
    tt_launch_tick *launches;
    uint64_t next_span;
} tt_late;

/* Turns the spans into `edges`, in order of time, less those that were launched while nothing was being recorded.
 * `gate` is the history that says which steps are wanted. Adds those with impossible times to `*lost`. False when
 * memory runs out. */
bool tt_late_settle(tt_late *late, const tt_history *history, const tt_history *gate, tt_step_range *steps,
                    uint64_t *lost);
void tt_late_free(tt_late *late);

#endif
