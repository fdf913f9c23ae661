/* Merges rings into one sequence of events, in order of time. It needs nothing of the process that fills them, and
 * survives one that scribbles on them as it crashes. */
#ifndef TT_WRITER_DRAIN_H
#define TT_WRITER_DRAIN_H

#include "base/vec.h"
#include "ring/ring.h"

typedef struct tt_ring_cursor tt_ring_cursor;

/* Set the first four fields and zero the rest. */
typedef struct {
    uint32_t (*track_of)(void *owner, tt_ring_context context);
    uint32_t (*variant_of)(void *owner, tt_str text); /* 0 if it cannot be kept. */
    void *owner;
    int64_t floor; /* No event is given an earlier tick. Rises to that of each event read. */

    int64_t watermark, horizon;
    TT_VEC(tt_ring_cursor) cursors;
    TT_VEC(tt_ring_cursor *) due; /* A heap, earliest first. */
    tt_buf text;                  /* The variant in hand. */
} tt_drain;

/* Between passes. False when memory runs out. */
bool tt_drain_add(tt_drain *drain, tt_ring *ring, uint64_t capacity);
/* Begins a pass over the events before `watermark`, which was read before the last rings were added. Whatever led to
 * one of those events had been published by then, so no pass holds an effect without its cause. */
void tt_drain_begin(tt_drain *drain, int64_t watermark);
/* Takes the pass's next events out of their rings. Fewer than `room` means that the pass is over. */
size_t tt_drain_read(tt_drain *drain, tt_event *events, size_t room);
void tt_drain_free(tt_drain *drain);

#endif
