/* What a stream's events so far have left open: iterations, spans and memory. A checkpoint restates it. */
#ifndef TT_FORMAT_STATE_H
#define TT_FORMAT_STATE_H

#include "format/clock.h"
#include "format/records.h"
#include "format/segments.h"

typedef struct {
    int64_t min, max; /* With no steps, min is above max. */
} tt_step_range;

#define TT_NO_STEPS ((tt_step_range){INT64_MAX, INT64_MIN})

typedef struct {
    tt_event event;      /* The one that opened it, with its time in nanoseconds. */
    tt_step_range steps; /* The steps that it can belong to. */
    uint64_t serial;
    uint64_t key;
    uint32_t space;
} tt_open_item;

typedef struct {
    TT_VEC(tt_open_item) items;
    tt_map by_key;
} tt_open_set;

/* Zero-initialised means empty. */
typedef struct {
    tt_open_set iterations, spans, blocks;
    tt_open_set weights; /* By address. Some may be of blocks that have gone. */
    tt_segment_state cache;
    uint64_t serial;
    uint64_t lost;
} tt_stream_state;

/* Follows one block's events, of which only span edges marked in `far` can change the open spans. Gives the steps that
 * a reader needs this block for. False when memory runs out. */
bool tt_state_follow(tt_stream_state *state, const tt_records *records, const tt_event *events, const uint8_t *far,
                     size_t count, tt_clock clock, tt_step_range *steps);
/* At least the number of the next function's events. */
size_t tt_state_size(const tt_stream_state *state);
/* The opening events, in order of time. The caller frees them. NULL when memory runs out. */
tt_event *tt_state_events(tt_stream_state *state, size_t *count);
void tt_state_free(tt_stream_state *state);

#endif
