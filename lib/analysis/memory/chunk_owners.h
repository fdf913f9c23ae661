/* Whose each chunk of a map is, for `memmap --context`. A block's kind shows only as it is used and freed, so a first
 * pass learns the kinds of those that are live at some map. */
#ifndef TT_MEMORY_CHUNK_OWNERS_H
#define TT_MEMORY_CHUNK_OWNERS_H

#include "analysis/memory/owners.h"

typedef struct {
    uint32_t weight_of; /* Among the first pass's texts. */
    uint32_t track;
    uint8_t kind;
} tt_block_fate;

/* Zero-initialised means that there is nothing to free. */
typedef struct {
    tt_replay replay;
    tt_owners owners;
    uint64_t map_kinds;   /* The events that may have a map. */
    uint64_t born_by_map; /* The last block born by the latest of those. */
    bool is_learning;
    tt_interner texts; /* The first pass's. */
    tt_map by_serial;  /* Both passes number the blocks alike. */
    TT_VEC(tt_block_fate) fates;
} tt_chunk_owners;

/* Runs the first pass. The caller's pass needs time order and phases. */
tt_status tt_chunk_owners_begin(tt_chunk_owners *chunks, tt_query *query, uint64_t map_kinds, tt_error *err);
/* Takes every event of the caller's pass. False when memory runs out. */
bool tt_chunk_owners_see(tt_chunk_owners *chunks, const tt_event *event, const tt_context *context);
/* The block that is live now at an address of the site's allocator; TT_NONE if there is none. */
uint32_t tt_chunk_owners_find(const tt_chunk_owners *chunks, uint32_t process, uint32_t site, uint64_t address);
/* Six cells: kind, op, module, file, line and library. `index` is a block's; they are empty for TT_NONE. */
void tt_put_chunk_owner(tt_table *table, const tt_chunk_owners *chunks, uint32_t index);
void tt_chunk_owners_free(tt_chunk_owners *chunks);

#endif
