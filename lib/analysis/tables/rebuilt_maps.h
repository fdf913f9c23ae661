/* Allocators' maps, rebuilt from their allocations and frees. */
#ifndef TT_TABLES_REBUILT_MAPS_H
#define TT_TABLES_REBUILT_MAPS_H

#include "core/trace.h"
#include "model/blocks.h"

typedef struct {
    uint64_t origin, size;
} tt_extent;

typedef TT_VEC(tt_extent) tt_extents;

typedef struct {
    uint32_t process;
    uint32_t site; /* Its name is the allocator's. */
    size_t live;   /* Its number of blocks. */
    uint64_t used; /* Their bytes. */
    /* Few blocks change from one map to the next, so the last map's order is kept, with the origins touched since. */
    tt_extents sorted, changed, scratch;
    tt_extents freed; /* Addresses that it has had back, and so owns. The first `merged` are sorted and disjoint. */
    size_t merged;
    tt_segments segments;
} tt_allocator_state;

/* Set `names` and `for_maps`, and zero the rest. */
typedef struct {
    const tt_names *names;
    bool for_maps;                         /* Keep what tt_rebuild_map needs. */
    TT_VEC(tt_allocator_state) allocators; /* In order of first use. */
    tt_map by_name;
    tt_blocks blocks;         /* With the sizes that were asked for. */
    uint64_t unmatched_frees; /* Of blocks taken before the trace began, as a rule. */
} tt_rebuilder;

/* Takes any event. False when memory runs out. */
bool tt_rebuild_see(tt_rebuilder *live, const tt_event *event);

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
bool tt_rebuild_map(tt_rebuilder *live, tt_allocator_state *allocator, tt_map_chunks *out);
void tt_rebuild_free(tt_rebuilder *live);

#endif
