/* The blocks of memory that are live, by process and allocator. */
#ifndef TT_MODEL_LIVE_H
#define TT_MODEL_LIVE_H

#include "core/trace.h"

typedef struct {
    uint64_t origin, size;
} tt_extent;

typedef TT_VEC(tt_extent) tt_extents;

typedef struct {
    tt_extent extent;
    bool expandable;
} tt_live_segment;

typedef struct {
    uint32_t process;
    uint32_t site; /* Its name is the allocator's. */
    tt_extents live;
    tt_map by_origin;
    /* Few blocks change from one map to the next, so the last map's order is kept, with the origins touched since. */
    tt_extents sorted, changed, scratch;
    tt_extents freed; /* Addresses that it has had back, and so owns. The first `merged` are sorted and disjoint. */
    size_t merged;
    TT_VEC(tt_live_segment) segments; /* By address. Expandable ranges that touch are one. */
} tt_allocator_state;

/* Set `names` and `for_maps`, and zero the rest. */
typedef struct {
    const tt_names *names;
    bool for_maps;                         /* Keep what tt_live_map needs. */
    TT_VEC(tt_allocator_state) allocators; /* In order of first use. */
    tt_map by_name;
    uint64_t unmatched_frees; /* Of blocks taken before the trace began, as a rule. */
} tt_live;

/* Takes any event. False when memory runs out. */
bool tt_live_see(tt_live *live, const tt_event *event);

typedef struct {
    tt_extent extent;
    uint32_t site;
    bool in_use, has_segment;
    uint64_t segment; /* Its address. */
} tt_map_chunk;

typedef TT_VEC(tt_map_chunk) tt_map_chunks;

/* Appends an allocator's map, by address: its live blocks, and what it has had back and not handed out again. Addresses
 * that the trace never saw in use are left out, since they need not be the allocator's. No free chunk spans two
 * segments. False when memory runs out. */
bool tt_live_map(tt_allocator_state *allocator, tt_map_chunks *out);
void tt_live_free(tt_live *live);

#endif
