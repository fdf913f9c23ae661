/* The cache's bookkeeping, which has none of its policy. A lack of memory sets `failed`. */
#ifndef TT_PREDICT_CELLS_H
#define TT_PREDICT_CELLS_H

#include "analysis/predict/cache.h"

/* Makes sure of the pool, and of room for the few cells that one step adds. No cell moves until the next call. */
bool tt_cells_prepare(tt_cache *cache, uint32_t pool);
uint32_t tt_cells_add(tt_cache *cache, tt_cell cell);
void tt_cells_drop(tt_cache *cache, uint32_t index);
/* Free and unmapped cells are in their pool's lists, but for while they change. */
void tt_cells_list(tt_cache *cache, uint32_t index);
void tt_cells_unlist(tt_cache *cache, uint32_t index);
/* Gives the rest of an unlisted cell after `size` bytes, unlisted and in the same state. */
uint32_t tt_cells_split(tt_cache *cache, uint32_t index, int64_t size);
/* Gives an unlisted cell a new state, joins it to its neighbours in that state, and lists the whole.
 * That has the age of this cell. */
uint32_t tt_cells_settle(tt_cache *cache, uint32_t index, tt_cell_state state);

static inline bool tt_cell_is(const tt_cache *cache, uint32_t index, tt_cell_state state)
{
    return index != TT_NONE && cache->cells.at[index].state == state;
}

#endif
