#include "analysis/predict/cells.h"

/* The size of the unmapped end of an expandable segment, and so the most that a cache can hold. */
#define ENDLESS (INT64_C(1) << 60)

static int64_t round_up(int64_t size, int64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static uint32_t new_age(tt_cache *c)
{
    return c->ties == TT_TIES_BY_ADDRESS ? 0 : ++c->youngest;
}

/* For an unlisted cell that has been cut off another. */
static uint32_t renew(tt_cache *c, uint32_t index)
{
    if (c->ties == TT_TIES_BY_BLOCK_AGE)
        c->cells.at[index].age = new_age(c);
    return index;
}

static bool is_private(uint32_t pool)
{
    return pool >= 2 * TT_FIRST_PRIVATE;
}

static bool call_device(tt_cache *c, int64_t bytes, bool is_expandable)
{
    if (bytes > 0 && c->reserved + bytes > (c->capacity ? c->capacity : ENDLESS / 2))
        return false;
    c->reserved += bytes;
    c->device_allocs += bytes > 0;
    if (!is_expandable)
        c->segments += bytes > 0 ? 1 : -1;
    if (c->lists_calls)
        c->failed |= !TT_PUSH(c->calls, (tt_device_call){bytes, c->reserved, c->now, is_expandable});
    return true;
}

/* The end of an expandable segment counts as all that it could grow to, so it is the last choice. */
static int64_t size_if_grown(const tt_cache *c, const tt_fit_entry *entry)
{
    uint32_t after = c->cells.at[entry->block].after;
    return entry->size + (tt_cell_is(c, after, TT_CELL_UNMAPPED) ? c->cells.at[after].size : 0);
}

static uint32_t take_cached(tt_cache *c, uint32_t pool, int64_t size)
{
    const tt_fit *fit = c->pools.at[pool].free;
    const tt_fit_entry *best = tt_fit_at_least(fit, size), *next;
    while (best && !c->conf.is_expandable && TT_UNLIKELY(c->cells.at[best->block].is_expandable))
        best = tt_fit_after(fit, *best); /* The program has switched them off. */
    while (best && size_if_grown(c, best) > best->size && (next = tt_fit_after(fit, *best)) &&
           size_if_grown(c, next) < size_if_grown(c, best))
        best = next;
    int64_t max_split = tt_max_split(&c->conf);
    int64_t slack = c->conf.max_rounding_mb ? c->conf.max_rounding_mb * TT_MIB : tt_large_segment(&c->conf);
    if (!best || best->size >= (size < max_split ? max_split : size + slack))
        return TT_NONE;
    uint32_t index = best->block;
    tt_cells_unlist(c, index);
    return index;
}

static bool is_whole(const tt_cell *cell)
{
    return cell->before == TT_NONE && cell->after == TT_NONE && !cell->is_expandable;
}

/* Gives the device what it can have of a free cell: a whole segment, or an expandable one's whole pages. */
static void release(tt_cache *c, uint32_t index)
{
    tt_cell cell = c->cells.at[index];
    if (is_whole(&cell)) {
        tt_cells_unlist(c, index);
        tt_cells_drop(c, index);
        call_device(c, -cell.size, false);
    }
    if (!cell.is_expandable || !tt_cells_prepare(c, cell.pool))
        return;
    /* Pages count from the segment's start, and it ends on a page's edge. */
    const tt_cache_pool *pool = &c->pools.at[cell.pool];
    uint64_t edge = c->cells.at[pool->unmapped.at[pool->unmapped.len - 1]].address;
    int64_t page = pool->page, head = (int64_t)((edge - cell.address) % (uint64_t)page);
    int64_t size = (cell.size - head) / page * page;
    if (size <= 0)
        return;
    tt_cells_unlist(c, index);
    if (head) {
        uint32_t front = index;
        index = tt_cells_split(c, front, head);
        tt_cells_list(c, renew(c, front));
    }
    if (head + size < cell.size)
        tt_cells_list(c, renew(c, tt_cells_split(c, index, size)));
    index = tt_cells_settle(c, index, TT_CELL_UNMAPPED);
    if (c->cells.at[index].before == TT_NONE && c->cells.at[index].after == TT_NONE) { /* Nothing of it is mapped. */
        tt_cells_unlist(c, index);
        tt_cells_drop(c, index);
        c->segments--;
    }
    call_device(c, -size, true);
}

static void release_pool(tt_cache *c, size_t pool)
{
    const tt_fit *fit = c->pools.at[pool].free;
    for (const tt_fit_entry *at = fit ? tt_fit_at_least(fit, 1) : NULL; at && !c->failed;) {
        tt_fit_entry entry = *at;
        release(c, entry.block);
        at = tt_fit_after(fit, entry);
    }
}

void tt_cache_give_up(tt_cache *c, uint32_t stream, bool at_once)
{
    for (size_t pool = 2 * (size_t)stream; pool < TT_MIN(2 * (size_t)stream + 2, c->pools.len); pool++) {
        c->pools.at[pool].is_given_up = true;
        if (at_once)
            release_pool(c, pool);
    }
}

void tt_cache_empty(tt_cache *c)
{
    for (uint32_t index = 0; c->pending && index < c->cells.len; index++)
        if (c->cells.at[index].state == TT_CELL_PENDING) /* It waits for the streams. */
            tt_cache_reuse(c, c->cells.at[index].request);
    for (uint32_t turn = 0; turn < 2 * c->pools.len; turn++) {
        uint32_t pool = turn % (uint32_t)c->pools.len;
        bool is_due = pool & 1 ? turn == pool : turn != pool; /* The large ones go first. */
        if (is_due && (!is_private(pool) || c->pools.at[pool].is_given_up))
            release_pool(c, pool);
    }
}

/* Segments too large to split are the first to go: the least that is enough, or else several from the largest down. */
static bool release_oversize(tt_cache *c, uint32_t pool, int64_t size)
{
    const tt_fit *fit = c->pools.at[pool].free;
    int64_t max_split = tt_max_split(&c->conf), wanted = TT_MAX(size, max_split);
    const tt_fit_entry *entry = tt_fit_at_least(fit, wanted);
    for (entry = entry ? entry : tt_fit_last(fit);
         wanted > 0 && entry && entry->size >= max_split && is_whole(&c->cells.at[entry->block]);
         entry = tt_fit_last(fit)) {
        wanted -= entry->size;
        release(c, entry->block);
    }
    return wanted <= 0;
}

/* Above the threshold, idle large segments go, in rounds: each takes those that have been idle longer than the mean. */
static void collect_garbage(tt_cache *c)
{
    int64_t threshold = (int64_t)(c->conf.gc_threshold * (double)(c->limit ? c->limit : c->capacity));
    for (bool has_released = true; has_released && c->reserved > threshold;) {
        uint64_t ages = 0, count = 0;
        has_released = false;
        for (unsigned pass = 0; pass < 2; pass++)
            for (uint32_t pool = 1; pool < c->pools.len && !is_private(pool); pool += 2) {
                const tt_fit *fit = c->pools.at[pool].free;
                for (const tt_fit_entry *at = fit ? tt_fit_at_least(fit, 1) : NULL; at && !c->failed;) {
                    tt_fit_entry entry = *at;
                    const tt_cell *cell = &c->cells.at[entry.block];
                    uint64_t age = c->large_requests - cell->cached_at;
                    if (is_whole(cell) && !pass) {
                        ages += age;
                        count++;
                    } else if (is_whole(cell) && age * count >= ages) {
                        release(c, entry.block);
                        has_released = true;
                    }
                    at = tt_fit_after(fit, entry);
                }
            }
    }
}

static uint64_t fresh_address(tt_cache *c, int64_t size)
{
    c->next_address -= (uint64_t)size; /* The driver mostly goes downwards. */
    return c->next_address;
}

static void add_endless_cell(tt_cache *c, uint32_t pool, uint64_t address, uint32_t before)
{
    tt_cell end = {address, ENDLESS, 0, before, TT_NONE, pool, 0, new_age(c), TT_CELL_UNMAPPED, true};
    c->pools.at[pool].page = pool & 1 ? tt_large_segment(&c->conf) : 2 * TT_MIB;
    tt_cells_list(c, tt_cells_add(c, end));
    c->segments++;
}

/* The first run of free and unmapped cells with an unmapped one in it that is long enough. */
static uint32_t find_room(const tt_cache *c, uint32_t pool, int64_t size)
{
    for (const uint32_t *unmapped = c->pools.at[pool].unmapped.at;; unmapped++) {
        uint32_t before = c->cells.at[*unmapped].before,
                 first = tt_cell_is(c, before, TT_CELL_FREE) ? before : *unmapped;
        int64_t room = 0;
        for (uint32_t at = first;
             room < size && (tt_cell_is(c, at, TT_CELL_FREE) || tt_cell_is(c, at, TT_CELL_UNMAPPED));
             at = c->cells.at[at].after)
            room += c->cells.at[at].size;
        if (room >= size)
            return first;
    }
}

static uint32_t expand(tt_cache *c, uint32_t pool, int64_t size, uint64_t offer)
{
    if (!c->pools.at[pool].unmapped.len)
        add_endless_cell(c, pool, offer, TT_NONE);
    if (c->failed)
        return TT_NONE;
    uint32_t index = find_room(c, pool, size);
    while (!tt_cell_is(c, index, TT_CELL_FREE) || c->cells.at[index].size < size) {
        bool has_start = tt_cell_is(c, index, TT_CELL_FREE);
        uint32_t gap = has_start ? c->cells.at[index].after : index;
        int64_t bytes = round_up(size - (has_start ? c->cells.at[index].size : 0), c->pools.at[pool].page);
        bytes = TT_MIN(bytes, c->cells.at[gap].size);
        if (!tt_cells_prepare(c, pool) || !call_device(c, bytes, true))
            return TT_NONE;
        tt_cells_unlist(c, gap);
        if (bytes < c->cells.at[gap].size) {
            uint32_t rest = renew(c, tt_cells_split(c, gap, bytes));
            if (c->cells.at[rest].after == TT_NONE)
                c->cells.at[rest].size = ENDLESS;
            tt_cells_list(c, rest);
        }
        index = tt_cells_settle(c, gap, TT_CELL_FREE);
    }
    tt_cells_unlist(c, index);
    return index;
}

static uint32_t grow(tt_cache *c, uint32_t pool, int64_t size, uint64_t offer, int64_t offer_size)
{
    /* The limit is tested with a plain segment's size, also where fewer pages would do. */
    int64_t bytes = tt_segment_size(&c->conf, size);
    if (!tt_cells_prepare(c, pool) || (c->limit && c->reserved + bytes > c->limit))
        return TT_NONE;
    if (c->conf.is_expandable)
        return expand(c, pool, size, offer_size && offer < ENDLESS ? offer : 0);
    if (!call_device(c, bytes, false))
        return TT_NONE;
    c->next_address = bytes == offer_size ? offer : fresh_address(c, bytes);
    return tt_cells_add(
        c, (tt_cell){c->next_address, bytes, 0, TT_NONE, TT_NONE, pool, 0, new_age(c), TT_CELL_FREE, false});
}

static __attribute__((noinline)) uint32_t take_new(tt_cache *c, uint32_t pool, int64_t size, uint64_t offer,
                                                   int64_t offer_size)
{
    bool tries_less = c->pressure != TT_PRESSURE_RETRY || is_private(pool);
    c->pressure = TT_PRESSURE_UNKNOWN;
    if (tries_less && c->conf.gc_threshold > 0 && (c->limit || (c->capacity && c->collects_without_limit)))
        collect_garbage(c);
    uint32_t index = grow(c, pool, size, offer, offer_size);
    bool may_release = tries_less && c->conf.max_split_mb && !(c->spares_private_pools && is_private(pool));
    if (index == TT_NONE && may_release && release_oversize(c, pool, size))
        index = grow(c, pool, size, offer, offer_size);
    if (index != TT_NONE || is_private(pool)) /* Nothing may wait for a stream while a graph is captured. */
        return index;
    c->retries++;
    tt_cache_empty(c);
    return grow(c, pool, size, offer, offer_size);
}

bool tt_cache_allocate(tt_cache *c, uint32_t request, int64_t size, uint32_t stream, uint64_t offer, int64_t offer_size)
{
    size = tt_rounded_request(&c->conf, size);
    uint32_t pool = 2 * stream + (size > TT_MIB);
    c->failed |= !TT_EXTEND(c->of_request, (size_t)request + 1);
    if (!tt_cells_prepare(c, pool))
        return false;
    c->large_requests += pool & 1 && !is_private(pool);
    uint32_t index = TT_UNLIKELY(c->pressure) ? TT_NONE : take_cached(c, pool, size);
    if (index == TT_NONE) {
        index = take_new(c, pool, size, offer, offer_size);
        if (index == TT_NONE || !tt_cells_prepare(c, pool))
            return false;
    }
    tt_cell *cell = &c->cells.at[index];
    int64_t rest = cell->size - size;
    if (!(pool & 1) || c->conf.is_expandable ? rest >= TT_GRANULE : size < tt_max_split(&c->conf) && rest > TT_MIB) {
        tt_cells_list(c, tt_cells_split(c, index, size));
        renew(c, index);
    }
    cell->state = TT_CELL_LIVE;
    cell->request = request;
    c->of_request.at[request] = index + 1;
    c->allocated += cell->size;
    return true;
}

void tt_cache_free(tt_cache *c, uint32_t request)
{
    uint32_t index = request < c->of_request.len ? c->of_request.at[request] - 1 : TT_NONE;
    if (!tt_cell_is(c, index, TT_CELL_LIVE))
        return;
    c->cells.at[index].state = TT_CELL_PENDING;
    c->allocated -= c->cells.at[index].size;
    c->pending++;
}

void tt_cache_reuse(tt_cache *c, uint32_t request)
{
    if (request >= c->of_request.len || !c->of_request.at[request])
        return;
    tt_cache_free(c, request);
    c->pending--;
    tt_cells_settle(c, c->of_request.at[request] - 1, TT_CELL_FREE);
    c->of_request.at[request] = 0;
}

/* An expandable segment's mapped ranges come one by one, and are joined by the gaps between them. */
static uint32_t place_in_expandable(tt_cache *c, const tt_cell *cell)
{
    tt_cache_pool *pool = &c->pools.at[cell->pool];
    if (!pool->unmapped.len)
        add_endless_cell(c, cell->pool, cell->address, TT_NONE);
    if (c->failed)
        return TT_NONE;
    uint32_t end = pool->unmapped.at[pool->unmapped.len - 1];
    tt_cells_unlist(c, end);
    int64_t gap = (int64_t)TT_MIN(cell->address - c->cells.at[end].address, ENDLESS / 4);
    uint32_t index = gap ? tt_cells_split(c, end, gap) : end;
    if (gap)
        tt_cells_list(c, end);
    c->cells.at[index].address = cell->address;
    end = tt_cells_split(c, index, cell->size);
    c->cells.at[end].size = ENDLESS;
    tt_cells_list(c, end);
    return index;
}

uint32_t tt_cache_restore(tt_cache *c, tt_cell cell, uint32_t before)
{
    cell.before = before;
    cell.after = TT_NONE;
    if (c->ties == TT_TIES_BY_ADDRESS)
        cell.age = 0;
    c->youngest = TT_MAX(c->youngest, cell.age);
    c->failed |= !TT_EXTEND(c->of_request, (size_t)cell.request + 1);
    if (!tt_cells_prepare(c, cell.pool))
        return TT_NONE;
    uint32_t index = cell.is_expandable ? place_in_expandable(c, &cell) : tt_cells_add(c, cell);
    if (index == TT_NONE)
        return TT_NONE;
    c->cells.at[index].state = cell.state;
    c->cells.at[index].request = cell.request;
    c->segments += before == TT_NONE && !cell.is_expandable;
    c->reserved += cell.size;
    c->allocated += cell.state == TT_CELL_LIVE ? cell.size : 0;
    c->pending += cell.state == TT_CELL_PENDING;
    if (!c->next_address)
        c->next_address = cell.address;
    if (cell.state == TT_CELL_FREE)
        return tt_cells_settle(c, index, TT_CELL_FREE);
    c->of_request.at[cell.request] = index + 1;
    return index;
}

void tt_cache_close(tt_cache *c)
{
    for (size_t i = 0; i < c->pools.len; i++) {
        if (c->pools.at[i].free)
            tt_fit_free(c->pools.at[i].free);
        free(c->pools.at[i].free);
        free(c->pools.at[i].unmapped.at);
    }
    free(c->pools.at);
    free(c->cells.at);
    free(c->of_request.at);
    free(c->calls.at);
}
