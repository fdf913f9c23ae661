#include "analysis/tables/rebuilt_maps.h"

#include "core/attribute.h"
#include "util/arrays.h"

/* A gap under this between two free ranges is padding for alignment, and does not split them. */
enum { PADDING = 512, LEAST_PENDING = 4096 };

static uint64_t end_of(tt_extent extent)
{
    return extent.size > UINT64_MAX - extent.origin ? UINT64_MAX : extent.origin + extent.size;
}

static int by_origin(const void *a, const void *b)
{
    return TT_ORDER(((const tt_extent *)a)->origin, ((const tt_extent *)b)->origin);
}

static void merge_freed(tt_allocator_state *a)
{
    if (a->merged == a->freed.len)
        return;
    tt_extent *freed = a->freed.at, *last = freed;
    qsort(freed, a->freed.len, sizeof *freed, by_origin);
    for (const tt_extent *next = freed + 1; next < freed + a->freed.len; next++) {
        if (next->origin <= end_of(*last))
            last->size = TT_MAX(end_of(*last), end_of(*next)) - last->origin;
        else
            *++last = *next;
    }
    a->merged = a->freed.len = (size_t)(last + 1 - freed);
}

static bool give_back(tt_allocator_state *a, tt_extent extent)
{
    if (a->freed.len >= 2 * a->merged + LEAST_PENDING)
        merge_freed(a);
    return !extent.size || TT_PUSH(a->freed, extent);
}

/* Replaces the segments from `first` up to `last` with `count` others, of which there are at most two. */
static bool splice(tt_allocator_state *a, size_t first, size_t last, const tt_segment *others, size_t count)
{
    if (!TT_RESERVE(a->segments, a->segments.len + 2))
        return false;
    tt_segment *at = a->segments.at;
    memmove(at + first + count, at + last, (a->segments.len - last) * sizeof *at);
    memcpy(at + first, others, count * sizeof *at);
    a->segments.len += first + count - last;
    return true;
}

static bool cut_segments(tt_allocator_state *a, tt_extent gap)
{
    size_t first = tt_segment_after(&a->segments, gap.origin), last = first, count = 0;
    tt_segment rest[2] = {0};
    for (; last < a->segments.len && a->segments.at[last].address < end_of(gap); last++) {
        tt_segment old = a->segments.at[last];
        if (old.address < gap.origin)
            rest[count++] = (tt_segment){old.address, gap.origin, old.is_expandable};
        if (old.end > end_of(gap))
            rest[count++] = (tt_segment){end_of(gap), old.end, old.is_expandable};
    }
    return splice(a, first, last, rest, count);
}

static bool take_segment(tt_allocator_state *a, tt_extent extent, bool is_expandable)
{
    if (end_of(extent) == extent.origin)
        return true;
    if (!give_back(a, extent) || !cut_segments(a, extent))
        return false;
    const tt_segment *at = a->segments.at;
    size_t first = tt_segment_after(&a->segments, extent.origin), last = first;
    tt_segment joined = {extent.origin, end_of(extent), is_expandable};
    if (is_expandable && first && at[first - 1].is_expandable && at[first - 1].end == joined.address)
        joined.address = at[--first].address;
    if (is_expandable && last < a->segments.len && at[last].is_expandable && at[last].address == joined.end)
        joined.end = at[last++].end;
    return splice(a, first, last, &joined, 1);
}

/* What goes back to the system is neither used nor free. */
static bool release_segment(tt_allocator_state *a, tt_extent segment)
{
    for (size_t i = 0, count = a->freed.len; i < count; i++) {
        tt_extent range = a->freed.at[i];
        if (range.origin >= end_of(segment) || end_of(range) <= segment.origin)
            continue;
        a->freed.at[i].size = TT_MAX(segment.origin, range.origin) - range.origin;
        a->merged = 0;
        if (end_of(range) > end_of(segment) &&
            !TT_PUSH(a->freed, (tt_extent){end_of(segment), end_of(range) - end_of(segment)}))
            return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->freed.len; i++)
        if (a->freed.at[i].size)
            a->freed.at[kept++] = a->freed.at[i];
    a->freed.len = kept;
    return cut_segments(a, segment);
}

static uint32_t number_of(const tt_rebuilder *live, const tt_allocator_state *a)
{
    return (uint32_t)(a - live->allocators.at);
}

static bool update_sorted(const tt_rebuilder *live, tt_allocator_state *a)
{
    if (!a->changed.len)
        return true;
    if (!TT_RESERVE(a->scratch, a->live))
        return false;
    TT_SORT(a->changed, by_origin);
    tt_extents merged = {a->scratch.at, 0, a->scratch.cap};
    for (size_t old = 0, i = 0; old < a->sorted.len || i < a->changed.len;) {
        if (i == a->changed.len || (old < a->sorted.len && a->sorted.at[old].origin < a->changed.at[i].origin)) {
            merged.at[merged.len++] = a->sorted.at[old++];
            continue;
        }
        uint64_t origin = a->changed.at[i].origin;
        while (i < a->changed.len && a->changed.at[i].origin == origin)
            i++;
        old += old < a->sorted.len && a->sorted.at[old].origin == origin;
        uint32_t at = tt_map_get(&live->blocks.by_address, origin, number_of(live, a));
        if (at != TT_NONE)
            merged.at[merged.len++] = (tt_extent){origin, (uint64_t)live->blocks.all.at[at].size};
    }
    a->scratch = a->sorted;
    a->sorted = merged;
    a->changed.len = 0;
    return true;
}

static bool note_change(const tt_rebuilder *live, tt_allocator_state *a, tt_extent block)
{
    return (a->changed.len < a->live + LEAST_PENDING || update_sorted(live, a)) && TT_PUSH(a->changed, block);
}

static tt_allocator_state *allocator_of(tt_rebuilder *live, const tt_event *event, uint32_t process)
{
    uint64_t name = tt_allocator_key(tt_names_site(live->names, event->site));
    uint32_t index = TT_FIND_OR_PUSH(live->by_name, name, process, live->allocators,
                                     (tt_allocator_state){.process = process, .site = event->site});
    return index == TT_NONE ? NULL : &live->allocators.at[index];
}

/* A checkpoint lists what is still there. */
static void forget(tt_rebuilder *live, uint32_t process)
{
    for (const tt_block *block = live->blocks.all.at; block < TT_END(live->blocks.all); block++)
        if (block->state == TT_BLOCK_LIVE && live->allocators.at[block->allocator].process == process)
            tt_blocks_remove_loose(&live->blocks, block->allocator, block->address);
    for (tt_allocator_state *a = live->allocators.at; a < TT_END(live->allocators); a++) {
        if (a->process != process)
            continue;
        if (a->segments.len) /* All that is free is in them, and they are restated too. */
            a->segments.len = a->freed.len = a->merged = 0;
        a->used = a->live = a->sorted.len = 0;
    }
}

bool tt_rebuild_see(tt_rebuilder *live, const tt_event *event)
{
    uint32_t process = live->names->tracks.at[event->track].process;
    if (event->kind == TT_EV_RESTATE)
        forget(live, process);
    if (!tt_is_memory(event->kind) || event->kind == TT_EV_REUSABLE || !tt_has_value(event, TT_V_ADDRESS))
        return true;
    tt_allocator_state *a = allocator_of(live, event, process);
    if (!a)
        return false;
    tt_extent block = {(uint64_t)event->value[TT_V_ADDRESS], (uint64_t)TT_MAX(event->value[TT_V_SIZE], 0)};
    if (event->kind == TT_EV_SEGMENT_ALLOC)
        return !live->for_maps ||
               take_segment(a, block, tt_attribute_json(live->names, event->site, TT_STR("expandable")).len > 0);
    if (event->kind == TT_EV_SEGMENT_FREE)
        return !live->for_maps || release_segment(a, block);
    if (live->for_maps && !note_change(live, a, block))
        return false;
    /* An address that is handed out twice was freed in between, whether or not the trace says so. */
    int64_t old_size = tt_blocks_remove_loose(&live->blocks, number_of(live, a), block.origin);
    if (old_size >= 0) {
        a->live--;
        a->used -= (uint64_t)old_size;
        if (live->for_maps && !give_back(a, (tt_extent){block.origin, (uint64_t)old_size}))
            return false;
    }
    if (event->kind == TT_EV_ALLOC) {
        a->live++;
        a->used += block.size;
        return tt_blocks_add_loose(&live->blocks, number_of(live, a), block.origin, (int64_t)block.size);
    }
    if (old_size >= 0)
        return true;
    live->unmatched_frees++;
    return !live->for_maps || give_back(a, block);
}

/* The chunk that starts at `from`, and goes as far towards `to` as it can without passing the edge of a segment. */
static tt_map_chunk chunk_from(const tt_allocator_state *a, uint64_t from, uint64_t to)
{
    tt_map_chunk chunk = {.extent = {from, to - from}, .site = a->site};
    size_t next = tt_segment_after(&a->segments, from);
    if (next == a->segments.len)
        return chunk;
    tt_segment segment = a->segments.at[next];
    chunk.has_segment = segment.address <= from;
    chunk.segment = chunk.has_segment ? segment.address : 0;
    chunk.extent.size = TT_MIN(to, chunk.has_segment ? segment.end : segment.address) - from;
    return chunk;
}

static bool add_free(const tt_allocator_state *a, tt_map_chunks *out, size_t first, uint64_t from, uint64_t to)
{
    while (from < to) {
        tt_map_chunk chunk = chunk_from(a, from, to), *last = out->len > first ? &out->at[out->len - 1] : NULL;
        if (last && !last->in_use && from - end_of(last->extent) < PADDING && last->has_segment == chunk.has_segment &&
            last->segment == chunk.segment)
            last->extent.size = end_of(chunk.extent) - last->extent.origin;
        else if (!TT_PUSH(*out, chunk))
            return false;
        from = end_of(chunk.extent);
    }
    return true;
}

bool tt_rebuild_map(tt_rebuilder *live, tt_allocator_state *a, tt_map_chunks *out)
{
    merge_freed(a);
    if (!update_sorted(live, a))
        return false;
    uint64_t covered = 0;
    for (size_t first = out->len, block = 0, range = 0; block <= a->sorted.len; block++) {
        uint64_t until = block < a->sorted.len ? a->sorted.at[block].origin : UINT64_MAX;
        for (; range < a->freed.len && a->freed.at[range].origin < until; range++) {
            tt_extent freed = a->freed.at[range];
            if (!add_free(a, out, first, TT_MAX(freed.origin, covered), TT_MIN(end_of(freed), until)))
                return false;
            if (end_of(freed) > until)
                break;
        }
        if (block == a->sorted.len)
            break;
        tt_map_chunk used = chunk_from(a, until, until);
        used.extent = a->sorted.at[block];
        used.in_use = true;
        if (!TT_PUSH(*out, used))
            return false;
        covered = TT_MAX(covered, end_of(a->sorted.at[block]));
    }
    return true;
}

void tt_rebuild_free(tt_rebuilder *live)
{
    for (size_t i = 0; i < live->allocators.len; i++) {
        tt_allocator_state *a = &live->allocators.at[i];
        TT_FREE_EACH(a->sorted.at, a->changed.at, a->scratch.at, a->freed.at, a->segments.at);
    }
    free(live->allocators.at);
    tt_map_free(&live->by_name);
    tt_blocks_free(&live->blocks);
}
