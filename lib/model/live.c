#include "model/live.h"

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

/* The place of the first segment that ends above the address. */
static size_t segment_from(const tt_allocator_state *a, uint64_t address)
{
    size_t low = 0, high = a->segments.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(a->segments.at[middle].extent) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Replaces the segments from `first` up to `last` with `count` others, of which there are at most two. */
static bool splice(tt_allocator_state *a, size_t first, size_t last, const tt_live_segment *others, size_t count)
{
    if (!TT_RESERVE(a->segments, a->segments.len + 2))
        return false;
    tt_live_segment *at = a->segments.at;
    memmove(at + first + count, at + last, (a->segments.len - last) * sizeof *at);
    memcpy(at + first, others, count * sizeof *at);
    a->segments.len += first + count - last;
    return true;
}

static bool cut_segments(tt_allocator_state *a, tt_extent gap)
{
    size_t first = segment_from(a, gap.origin), last = first, count = 0;
    tt_live_segment rest[2] = {0};
    for (; last < a->segments.len && a->segments.at[last].extent.origin < end_of(gap); last++) {
        tt_live_segment old = a->segments.at[last];
        if (old.extent.origin < gap.origin)
            rest[count++] = (tt_live_segment){{old.extent.origin, gap.origin - old.extent.origin}, old.expandable};
        if (end_of(old.extent) > end_of(gap))
            rest[count++] = (tt_live_segment){{end_of(gap), end_of(old.extent) - end_of(gap)}, old.expandable};
    }
    return splice(a, first, last, rest, count);
}

static bool take_segment(tt_allocator_state *a, tt_extent extent, bool expandable)
{
    if (end_of(extent) == extent.origin)
        return true;
    if (!give_back(a, extent) || !cut_segments(a, extent))
        return false;
    const tt_live_segment *at = a->segments.at;
    size_t first = segment_from(a, extent.origin), last = first;
    uint64_t from = extent.origin, to = end_of(extent);
    if (expandable && first && at[first - 1].expandable && end_of(at[first - 1].extent) == from)
        from = at[--first].extent.origin;
    if (expandable && last < a->segments.len && at[last].expandable && at[last].extent.origin == to)
        to = end_of(at[last++].extent);
    return splice(a, first, last, &(tt_live_segment){{from, to - from}, expandable}, 1);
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

static bool update_sorted(tt_allocator_state *a)
{
    if (!a->changed.len)
        return true;
    if (!TT_RESERVE(a->scratch, a->live.len))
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
        uint32_t at = tt_map_get(&a->by_origin, origin, 0);
        if (at != TT_NONE)
            merged.at[merged.len++] = a->live.at[at];
    }
    a->scratch = a->sorted;
    a->sorted = merged;
    a->changed.len = 0;
    return true;
}

static bool note_change(tt_allocator_state *a, tt_extent block)
{
    return (a->changed.len < a->live.len + LEAST_PENDING || update_sorted(a)) && TT_PUSH(a->changed, block);
}

static tt_allocator_state *allocator_of(tt_live *live, const tt_event *event, uint32_t process)
{
    uint64_t name = tt_allocator_key(tt_names_site(live->names, event->site));
    uint32_t index = TT_FIND_OR_PUSH(live->by_name, name, process, live->allocators,
                                     (tt_allocator_state){.process = process, .site = event->site});
    return index == TT_NONE ? NULL : &live->allocators.at[index];
}

bool tt_live_see(tt_live *live, const tt_event *event)
{
    uint32_t process = live->names->tracks.at[event->track].process;
    for (size_t i = 0; event->kind == TT_EV_RESTATE && i < live->allocators.len; i++)
        if (live->allocators.at[i].process == process) {
            tt_allocator_state *a = &live->allocators.at[i];
            if (a->segments.len) /* All that is free is in them, and they are restated too. */
                a->segments.len = a->freed.len = a->merged = 0;
            a->live.len = a->sorted.len = 0;
            tt_map_clear(&a->by_origin);
        }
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
    if (live->for_maps && !note_change(a, block))
        return false;
    /* An address that is handed out twice was freed in between, whether or not the trace says so. */
    uint32_t at = tt_map_take(&a->by_origin, block.origin, 0);
    if (at != TT_NONE) {
        if (live->for_maps && !give_back(a, a->live.at[at]))
            return false;
        a->live.at[at] = a->live.at[--a->live.len];
        if (at < a->live.len)
            tt_map_probe(&a->by_origin, a->live.at[at].origin, 0)->value = at;
    }
    if (event->kind == TT_EV_ALLOC)
        return TT_PUSH(a->live, block) && tt_map_put(&a->by_origin, block.origin, 0, (uint32_t)a->live.len - 1);
    live->unmatched_frees += at == TT_NONE;
    return at != TT_NONE || !live->for_maps || give_back(a, block);
}

/* The chunk that starts at `from`, and goes as far towards `to` as it can without passing the edge of a segment. */
static tt_map_chunk chunk_from(const tt_allocator_state *a, uint64_t from, uint64_t to)
{
    tt_map_chunk chunk = {.extent = {from, to - from}, .site = a->site};
    size_t next = segment_from(a, from);
    if (next == a->segments.len)
        return chunk;
    tt_extent segment = a->segments.at[next].extent;
    chunk.has_segment = segment.origin <= from;
    chunk.segment = chunk.has_segment ? segment.origin : 0;
    chunk.extent.size = TT_MIN(to, chunk.has_segment ? end_of(segment) : segment.origin) - from;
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

bool tt_live_map(tt_allocator_state *a, tt_map_chunks *out)
{
    merge_freed(a);
    if (!update_sorted(a))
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

void tt_live_free(tt_live *live)
{
    for (size_t i = 0; i < live->allocators.len; i++) {
        tt_allocator_state *a = &live->allocators.at[i];
        TT_FREE_EACH(a->live.at, a->sorted.at, a->changed.at, a->scratch.at, a->freed.at, a->segments.at);
        tt_map_free(&a->by_origin);
    }
    free(live->allocators.at);
    tt_map_free(&live->by_name);
}
