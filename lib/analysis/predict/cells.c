#include "analysis/predict/cells.h"

enum { CELLS_A_STEP = 4 };

bool tt_cells_prepare(tt_cache *c, uint32_t pool)
{
    c->failed |= !TT_RESERVE(c->cells, c->cells.len + CELLS_A_STEP) || !TT_EXTEND(c->pools, (size_t)pool + 1);
    if (!c->failed && !c->pools.at[pool].free) {
        c->pools.at[pool].free = calloc(1, sizeof(tt_fit));
        c->failed = !c->pools.at[pool].free;
    }
    return !c->failed;
}

uint32_t tt_cells_add(tt_cache *c, tt_cell cell)
{
    uint32_t index = c->spare ? c->spare - 1 : (uint32_t)c->cells.len++;
    c->spare = c->spare ? c->cells.at[index].after : 0;
    c->cells.at[index] = cell;
    if (cell.before != TT_NONE)
        c->cells.at[cell.before].after = index;
    if (cell.after != TT_NONE)
        c->cells.at[cell.after].before = index;
    return index;
}

void tt_cells_drop(tt_cache *c, uint32_t index)
{
    tt_cell *cell = &c->cells.at[index];
    if (cell->before != TT_NONE)
        c->cells.at[cell->before].after = cell->after;
    if (cell->after != TT_NONE)
        c->cells.at[cell->after].before = cell->before;
    cell->state = TT_CELL_SPARE;
    cell->after = c->spare;
    c->spare = index + 1;
}

static size_t place_among_unmapped(const tt_cache *c, const tt_cell *cell)
{
    const tt_cache_pool *pool = &c->pools.at[cell->pool];
    size_t at = pool->unmapped.len;
    while (at && c->cells.at[pool->unmapped.at[at - 1]].address >= cell->address)
        at--;
    return at;
}

void tt_cells_list(tt_cache *c, uint32_t index)
{
    tt_cell *cell = &c->cells.at[index];
    tt_cache_pool *pool = &c->pools.at[cell->pool];
    cell->cached_at = c->large_requests;
    if (TT_LIKELY(cell->state == TT_CELL_FREE)) {
        c->failed |= !tt_fit_add(pool->free, &(tt_fit_entry){cell->size, cell->address, cell->age, index});
        return;
    }
    size_t at = place_among_unmapped(c, cell);
    c->failed |= !TT_PUSH(pool->unmapped, index);
    if (c->failed)
        return;
    memmove(pool->unmapped.at + at + 1, pool->unmapped.at + at, (pool->unmapped.len - 1 - at) * sizeof index);
    pool->unmapped.at[at] = index;
}

void tt_cells_unlist(tt_cache *c, uint32_t index)
{
    const tt_cell *cell = &c->cells.at[index];
    tt_cache_pool *pool = &c->pools.at[cell->pool];
    if (TT_UNLIKELY(c->failed))
        return;
    if (TT_LIKELY(cell->state == TT_CELL_FREE)) {
        tt_fit_remove(pool->free, &(tt_fit_entry){cell->size, cell->address, cell->age, index});
        return;
    }
    size_t at = place_among_unmapped(c, cell);
    memmove(pool->unmapped.at + at, pool->unmapped.at + at + 1, (--pool->unmapped.len - at) * sizeof index);
}

uint32_t tt_cells_split(tt_cache *c, uint32_t index, int64_t size)
{
    tt_cell rest = c->cells.at[index];
    rest.address += (uint64_t)size;
    rest.size -= size;
    rest.before = index;
    c->cells.at[index].size = size;
    return tt_cells_add(c, rest);
}

uint32_t tt_cells_settle(tt_cache *c, uint32_t index, tt_cell_state state)
{
    tt_cell *cell = &c->cells.at[index];
    cell->state = (uint8_t)state;
    if (tt_cell_is(c, cell->after, state)) {
        tt_cells_unlist(c, cell->after);
        cell->size += c->cells.at[cell->after].size;
        tt_cells_drop(c, cell->after);
    }
    if (tt_cell_is(c, cell->before, state)) {
        uint32_t first = cell->before;
        tt_cells_unlist(c, first);
        c->cells.at[first].size += cell->size;
        c->cells.at[first].age = cell->age;
        tt_cells_drop(c, index);
        index = first;
    }
    tt_cells_list(c, index);
    return index;
}
