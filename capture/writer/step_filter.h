/* Drops the events of unwanted steps. It keeps back the memory that they take, for the next wanted step to begin with:
 * what is taken and given back in between never reaches the log. */
#ifndef TT_WRITER_STEP_FILTER_H
#define TT_WRITER_STEP_FILTER_H

#include "base/map.h"
#include "format/event.h"

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_event) segments, blocks; /* Memory events kept back for the next wanted step. */
    tt_map block_at;
    tt_map dropped_spans; /* Open spans whose beginning was dropped. */
    bool failed;          /* Memory ran out. */
} tt_step_filter;

/* Whether an event outside the wanted steps goes into the log. `allocator` is that of a memory event. */
bool tt_step_filter_passes(tt_step_filter *filter, const tt_event *event, uint32_t allocator);
/* For an end, inside them too: whether its beginning was dropped. */
bool tt_step_filter_drops_end(tt_step_filter *filter, const tt_event *end);
/* Once the caller has written what was kept back. */
void tt_step_filter_clear(tt_step_filter *filter);
void tt_step_filter_free(tt_step_filter *filter);

#endif
