/* Pairs spans' edges by id, and keeps each thread's nest of ops. */
#ifndef TT_MODEL_SPANS_H
#define TT_MODEL_SPANS_H

#include "model/context.h"

typedef struct {
    tt_context context; /* Its kind is 0 in a free slot, and `outer` is then the next free one. */
    uint64_t id;
    uint64_t root; /* Numbers the outermost op of its step that it is, or is inside. */
    uint32_t site, track, process;
    uint32_t inner;
    bool confirmed; /* By the checkpoint that is being restated. */
} tt_open_span;

typedef struct {
    uint64_t root;
    uint32_t count;
} tt_inner_count;

typedef struct {
    const tt_names *names;
    size_t sessions;
    TT_VEC(tt_open_span) slots;
    uint32_t spare;
    tt_map by_id;
    uint32_t *innermost; /* By track. */
    uint64_t roots;
    tt_ordinals outermost;
    tt_map inner_index; /* By name and track. */
    TT_VEC(tt_inner_count) inner_counts;
    uint64_t stray_ends;
} tt_spans;

/* These are false when memory runs out. Call tt_spans_free whatever tt_spans_init gave. */
bool tt_spans_init(tt_spans *spans, const tt_names *names, size_t sessions);
/* The context comes with its step and kind. */
bool tt_spans_begin(tt_spans *spans, const tt_event *event, tt_context *context);
void tt_spans_end(tt_spans *spans, tt_event *event, tt_context *context);
/* Before a checkpoint, whose events from TT_EV_RESTATE on are given: appends an end for each of the process's open
 * spans on the host that it does not restate, innermost first. False when memory runs out. */
bool tt_spans_abandon(tt_spans *spans, const tt_event *checkpoint, size_t count, tt_event_vec *ends);
/* After a checkpoint: drops the process's open spans that it did not restate, whose ends were lost or passed over. */
void tt_spans_restated(tt_spans *spans, uint32_t process);
void tt_spans_free(tt_spans *spans);

#endif
