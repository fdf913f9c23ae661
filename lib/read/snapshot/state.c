/* A snapshot's `segments`: the allocator's state at the dump. */
#include "read/snapshot/snapshot.h"
#include "util/arrays.h"

typedef struct {
    tt_snapshot *s;
    tt_values segments, blocks, history;
    size_t index; /* Of the segment in hand. */
} state_reader;

static tt_status malformed(const state_reader *r, const char *cause)
{
    return tt_fail_in(r->s->err, TT_BAD_INPUT, r->s->pickle.path, "segments[%zu] %s; dump the snapshot again", r->index,
                      cause);
}

/* Before PyTorch 2.1 a block has no address, and its stack and perhaps its request are in a `history`, latest first. */
static tt_status read_block(state_reader *r, tt_value dict, const tt_snapshot_segment *segment, uint64_t *next)
{
    tt_snapshot *s = r->s;
    tt_pickle *pickle = &s->pickle;
    tt_value f[TT_SNAPSHOT_KEYS], latest[TT_SNAPSHOT_KEYS];
    TT_TRY(tt_pickle_fields(pickle, dict, f, TT_COUNT(f), s->err));
    TT_TRY(tt_pickle_items(pickle, f[TT_W_HISTORY], &r->history, s->err));
    TT_TRY(tt_pickle_fields(pickle, r->history.len ? r->history.at[0] : 0, latest, TT_COUNT(latest), s->err));
    uint32_t state = tt_py_word(f[TT_W_STATE]);
    tt_snapshot_block block = {.address = *next,
                               .stream = segment->stream,
                               .frames = f[TT_W_FRAMES] ? f[TT_W_FRAMES] : latest[TT_W_FRAMES],
                               .state = state == TT_W_ALLOCATED  ? TT_USE_LIVE
                                        : state == TT_W_INACTIVE ? TT_USE_FREE
                                                                 : TT_USE_PENDING,
                               .flags = segment->flags};
    if (!tt_py_integer(pickle, f[TT_W_SIZE], &block.size) || !block.size || state == TT_NONE)
        return malformed(r, "has a block with no size or no state");
    tt_py_integer(pickle, f[TT_W_ADDRESS], &block.address);
    uint64_t end = segment->address + segment->size;
    if (block.address < *next || block.address > end || block.size > end - block.address)
        return malformed(r, "has blocks that overlap or lie outside it");
    *next = block.address + block.size;
    tt_value requested = f[TT_W_REQUESTED_SIZE] ? f[TT_W_REQUESTED_SIZE] : latest[TT_W_REAL_SIZE];
    if (!tt_py_integer(pickle, requested, &block.requested) || block.requested > block.size)
        block.requested = block.size;
    if (block.state == TT_USE_FREE && s->blocks.len > segment->first_block)
        s->blocks.at[s->blocks.len - 1].free_after = block.size;
    TT_NEED(TT_PUSH(s->blocks, block), s->err);
    return TT_OK;
}

tt_status tt_snapshot_add_pool(tt_snapshot *s, tt_value id, unsigned *flags)
{
    tt_values halves = {0};
    uint64_t graph = 0, user = 0;
    tt_status status = tt_pickle_items(&s->pickle, id, &halves, s->err);
    if (status == TT_OK && halves.len == 2) {
        tt_py_integer(&s->pickle, halves.at[0], &graph);
        tt_py_integer(&s->pickle, halves.at[1], &user);
    }
    free(halves.at);
    if (status != TT_OK || (!graph && !user))
        return status;
    uint32_t number = tt_map_get(&s->private_pools, graph, (uint32_t)user);
    if (number == TT_NONE)
        TT_NEED(tt_map_put(&s->private_pools, graph, (uint32_t)user, number = (uint32_t)s->private_pools.len + 1),
                s->err);
    *flags = *flags % TT_SITE_PRIVATE + number * TT_SITE_PRIVATE;
    return TT_OK;
}

static tt_status read_segment(state_reader *r, tt_value dict)
{
    tt_snapshot *s = r->s;
    tt_pickle *pickle = &s->pickle;
    tt_value f[TT_SNAPSHOT_KEYS];
    TT_TRY(tt_pickle_fields(pickle, dict, f, TT_COUNT(f), s->err));
    tt_snapshot_segment segment = {.first_block = s->blocks.len};
    uint64_t device = 0, expandable = 0;
    if (!tt_py_integer(pickle, f[TT_W_ADDRESS], &segment.address) ||
        !tt_py_integer(pickle, f[TT_W_TOTAL_SIZE], &segment.size) || tt_py_type_of(f[TT_W_BLOCKS]) != TT_PY_LIST)
        return malformed(r, "lacks its address, total_size or blocks");
    tt_py_integer(pickle, f[TT_W_DEVICE], &device);
    tt_py_integer(pickle, f[TT_W_STREAM], &segment.stream);
    tt_py_integer(pickle, f[TT_W_IS_EXPANDABLE], &expandable);
    if (device >= TT_SNAPSHOT_DEVICES || segment.size >= TT_SIZE_LIMIT || segment.size > UINT64_MAX - segment.address)
        return malformed(r, "has an impossible device, address or size");
    uint32_t pool = tt_py_word(f[TT_W_SEGMENT_TYPE]);
    segment.device = (uint32_t)device;
    segment.flags = (pool == TT_W_SMALL ? TT_SITE_SMALL : 0) | (pool == TT_W_LARGE ? TT_SITE_LARGE : 0) |
                    (expandable ? TT_SITE_EXPANDABLE : 0);
    TT_TRY(tt_snapshot_add_pool(s, f[TT_W_SEGMENT_POOL_ID], &segment.flags));
    TT_TRY(tt_pickle_items(pickle, f[TT_W_BLOCKS], &r->blocks, s->err));
    uint64_t next = segment.address;
    for (size_t i = 0; i < r->blocks.len; i++)
        TT_TRY(read_block(r, r->blocks.at[i], &segment, &next));
    segment.blocks = r->blocks.len;
    TT_NEED(!segment.size || TT_PUSH(s->segments, segment), s->err);
    /* No two blocks are the same dict, so each takes bytes of its own. */
    return s->blocks.len > pickle->size / 8 ? malformed(r, "repeats the blocks of another") : TT_OK;
}

static int by_place(const void *a, const void *b)
{
    const tt_snapshot_segment *x = a, *y = b;
    return x->device != y->device ? TT_ORDER(x->device, y->device) : TT_ORDER(x->address, y->address);
}

static tt_status read_segments(state_reader *r, tt_value list)
{
    tt_snapshot *s = r->s;
    TT_TRY(tt_pickle_items(&s->pickle, list, &r->segments, s->err));
    for (; r->index < r->segments.len; r->index++)
        TT_TRY(read_segment(r, r->segments.at[r->index]));
    TT_SORT(s->segments, by_place);
    for (size_t i = 1; i < s->segments.len; i++) {
        const tt_snapshot_segment *next = &s->segments.at[i], *last = next - 1;
        if (last->device == next->device && last->address + last->size > next->address)
            return tt_fail_in(s->err, TT_BAD_INPUT, s->pickle.path,
                              "two segments overlap at address %llu; dump the snapshot again",
                              (unsigned long long)next->address);
    }
    return TT_OK;
}

tt_status tt_snapshot_read_state(tt_snapshot *s, tt_value segments)
{
    state_reader r = {.s = s};
    tt_status status = read_segments(&r, segments);
    free(r.segments.at);
    free(r.blocks.at);
    free(r.history.at);
    return status;
}
