/* The segments of a stream's caching allocators, for its checkpoints. */
#ifndef TT_FORMAT_SEGMENTS_H
#define TT_FORMAT_SEGMENTS_H

#include "base/vec.h"
#include "format/event.h"

typedef struct {
    uint32_t allocator;
    uint64_t from, to;
    uint64_t serial;
    tt_event event; /* The one that took it. */
} tt_held_range;

/* In order of allocator and address. */
typedef TT_VEC(tt_held_range) tt_held_ranges;

/* Zero-initialised means empty. */
typedef struct {
    tt_held_ranges segments;
    tt_held_ranges large; /* Blocks in them, until they can be used again. */
} tt_segment_state;

/* Takes an event of memory that has an address, with its time in nanoseconds. A large block may be given all the free
 * room that it is cut from, which only its history tells, so its allocation gets the value TT_V_ROOM. False when memory
 * runs out. */
bool tt_segments_follow(tt_segment_state *state, tt_event *event, uint32_t allocator, uint64_t serial);
void tt_segments_free(tt_segment_state *state);

#endif
