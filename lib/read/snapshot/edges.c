/* What lies either side of a device's history: the state before it, and the way from its end to the dump.
 *
 * The first entry at an address says what was there at the start. A block of the dump at no such address was there all
 * along, unless the history uses its memory: then it was allocated after the recording stopped. */
#include "read/snapshot/snapshot.h"
#include "util/arrays.h"

/* The allocator rounds requests up to this, and does not split so small a rest off a block of the large pool. */
enum { ROUNDING = 512, UNSPLIT_REST = 1 << 20 };

typedef struct {
    uint64_t from, to;
} range;

typedef TT_VEC(tt_snapshot_block) block_list;

typedef struct {
    tt_snapshot *s;
    tt_snapshot_device *device;
    TT_VEC(range) used; /* By `from`; then `to` is the greatest so far. */
    block_list at_start, late;
} edges;

static int by_from(const void *a, const void *b)
{
    return TT_ORDER(((const range *)a)->from, ((const range *)b)->from);
}

static int by_address(const void *a, const void *b)
{
    return TT_ORDER(((const tt_snapshot_block *)a)->address, ((const tt_snapshot_block *)b)->address);
}

static bool use(edges *e, uint64_t address, uint64_t size)
{
    return TT_PUSH(e->used, (range){address, address + size});
}

static bool find_used(edges *e)
{
    const tt_snapshot_device *device = e->device;
    bool ok = true;
    for (size_t i = 0; i < device->slots.len; i++)
        ok = ok && use(e, device->slots.at[i].first.address, device->slots.at[i].reach);
    for (size_t i = 0; i < device->changes.len; i++)
        ok = ok && use(e, device->changes.at[i].segment.address, device->changes.at[i].segment.size);
    for (size_t i = 0; i < device->late.len; i++)
        ok = ok && use(e, device->late.at[i].address, device->late.at[i].size);
    TT_SORT(e->used, by_from);
    for (size_t i = 1; i < e->used.len; i++)
        e->used.at[i].to = TT_MAX(e->used.at[i].to, e->used.at[i - 1].to);
    return ok;
}

static bool is_used(const edges *e, const tt_snapshot_block *block)
{
    size_t low = TT_COUNT_LEADING(e->used.len, i, e->used.at[i].from < block->address + block->size);
    return low && e->used.at[low - 1].to > block->address;
}

/* Gives the site a `block_size` where a replay of the allocator's rules could come to another. */
static tt_status state_size(edges *e, const tt_snapshot_block *block, uint64_t rest, uint32_t *site)
{
    bool unsplit = !(block->flags & TT_SITE_SMALL) && rest && rest <= UNSPLIT_REST;
    if (!block->size || (block->size == (block->requested + ROUNDING - 1) / ROUNDING * ROUNDING && !unsplit))
        return TT_OK;
    return tt_snapshot_sized_site(e->s, block->size, site);
}

static tt_status add_release(edges *e, tt_event_vec *to, unsigned kind, const tt_snapshot_block *block, unsigned flags)
{
    uint32_t site;
    TT_TRY(tt_snapshot_site(e->s, (tt_snapshot_origin){e->device->index, block->stream, flags, 0}, &site));
    return tt_snapshot_add(e->s, to, kind, site, block->address, block->requested);
}

/* `rest` is the free memory after it. */
static tt_status add_block(edges *e, tt_event_vec *to, const tt_snapshot_block *block, uint64_t rest, unsigned flags)
{
    uint32_t site;
    TT_TRY(tt_snapshot_site(e->s, (tt_snapshot_origin){e->device->index, block->stream, flags, block->frames}, &site));
    TT_TRY(state_size(e, block, rest, &site));
    TT_TRY(tt_snapshot_add(e->s, to, TT_EV_ALLOC, site, block->address, block->requested));
    return block->state == TT_USE_PENDING ? add_release(e, to, TT_EV_FREE, block, flags) : TT_OK;
}

static tt_status add_segment(edges *e, tt_event_vec *to, unsigned kind, const tt_snapshot_segment *segment,
                             unsigned flags)
{
    uint32_t site;
    TT_TRY(tt_snapshot_site(e->s, (tt_snapshot_origin){segment->device, segment->stream, segment->flags | flags, 0},
                            &site));
    return tt_snapshot_add(e->s, to, kind, site, segment->address, segment->size);
}

/* Finds where a block of the dump came from. A slot's last block that it accounts for is left free. */
static tt_status trace_back(edges *e, const tt_snapshot_block *block)
{
    tt_snapshot_source *source = e->s->source;
    uint32_t index = tt_map_get(&e->device->slot_at, block->address, 0);
    if (index == TT_NONE) {
        block_list *list = is_used(e, block) ? &e->late : &e->at_start;
        TT_NEED(TT_PUSH(*list, *block), e->s->err);
        return TT_OK;
    }
    tt_snapshot_slot *slot = &e->device->slots.at[index];
    tt_snapshot_use state = slot->completion ? TT_USE_PENDING : slot->last.state;
    if (slot->last.requested != block->requested || (state != TT_USE_LIVE && state != block->state)) {
        TT_NEED(TT_PUSH(e->late, *block), e->s->err);
        return TT_OK;
    }
    if (slot->completion)
        source->history.at[slot->completion - 1].kind = 0;
    if (state != block->state)
        TT_TRY(add_release(e, &source->closing, TT_EV_FREE, block, 0));
    slot->last.state = TT_USE_FREE;
    if (slot->allocation)
        return state_size(e, block, block->free_after, &source->history.at[slot->allocation - 1].site);
    if (!slot->reused) {
        state = slot->first.state;
        slot->first = *block;
        slot->first.state = state;
    }
    return TT_OK;
}

/* From the top down, so that a replay finds each block's upper neighbour in place, and so its real size. */
static tt_status add_earlier_blocks(edges *e, size_t from, size_t to, uint64_t end)
{
    while (to-- > from) {
        const tt_snapshot_block *block = &e->at_start.at[to];
        uint64_t rest = end - TT_MIN(end, block->address + block->size);
        if (block->free_after)
            rest = TT_MIN(rest ? rest : UINT64_MAX, block->free_after);
        TT_TRY(add_block(e, &e->s->source->opening, block, rest, TT_SITE_EARLIER));
        end = block->address;
    }
    return TT_OK;
}

static tt_status add_opening(edges *e)
{
    const tt_snapshot_device *device = e->device;
    for (const tt_snapshot_slot *slot = device->slots.at; slot < TT_END(device->slots); slot++)
        TT_NEED(slot->first.state == TT_USE_FREE || TT_PUSH(e->at_start, slot->first), e->s->err);
    TT_SORT(e->at_start, by_address);
    size_t next = 0;
    for (const tt_snapshot_segment *segment = device->at_start.at; segment < TT_END(device->at_start); segment++) {
        size_t first = next; /* With any blocks of a segment that went after the history, and so is unknown. */
        while (next < e->at_start.len && e->at_start.at[next].address < segment->address + segment->size)
            next++;
        TT_TRY(add_segment(e, &e->s->source->opening, TT_EV_SEGMENT_ALLOC, segment, TT_SITE_EARLIER));
        TT_TRY(add_earlier_blocks(e, first, next, segment->address + segment->size));
    }
    return add_earlier_blocks(e, next, e->at_start.len, 0);
}

static tt_status add_closing(edges *e)
{
    const tt_snapshot_device *device = e->device;
    tt_event_vec *closing = &e->s->source->closing;
    for (const tt_snapshot_slot *slot = device->slots.at; slot < TT_END(device->slots); slot++) {
        if (slot->last.state == TT_USE_LIVE)
            TT_TRY(add_release(e, closing, TT_EV_FREE, &slot->last, 0));
        if (slot->last.state != TT_USE_FREE)
            TT_TRY(add_release(e, closing, TT_EV_REUSABLE, &slot->last, 0));
    }
    for (size_t i = 0; i < device->gone.len; i++)
        TT_TRY(add_segment(e, closing, TT_EV_SEGMENT_FREE, &device->gone.at[i], 0));
    for (size_t i = 0; i < device->late.len; i++)
        TT_TRY(add_segment(e, closing, TT_EV_SEGMENT_ALLOC, &device->late.at[i], 0));
    for (size_t i = e->late.len; i--;)
        TT_TRY(add_block(e, closing, &e->late.at[i], e->late.at[i].free_after, 0));
    return TT_OK;
}

static tt_status add_edges(edges *e)
{
    tt_snapshot *s = e->s;
    TT_NEED(find_used(e), s->err);
    for (size_t i = 0; i < e->device->count; i++)
        for (size_t n = 0; n < e->device->segments[i].blocks; n++) {
            const tt_snapshot_block *block = &s->blocks.at[e->device->segments[i].first_block + n];
            if (block->state != TT_USE_FREE)
                TT_TRY(trace_back(e, block));
        }
    TT_TRY(add_opening(e));
    return add_closing(e);
}

tt_status tt_snapshot_add_edges(tt_snapshot *s, tt_snapshot_device *device)
{
    edges e = {.s = s, .device = device};
    tt_status status = add_edges(&e);
    free(e.used.at);
    free(e.at_start.at);
    free(e.late.at);
    return status;
}
