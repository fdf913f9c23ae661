/* Fits the totals into their room. First to go are the oldest steps' own cells, then the edges between ranges, and last
 * the steps' own rows, the oldest first. */
#include "retention/thinner.h"

enum { MOST_RANGES = 64, FEW_RANGES = 16, FEW_STEPS = 128, COARSER = 4, STEP_BYTES = 8 };
/* In hundredths of the room. */
enum { FOR_RANGES = 60, FOR_UNUSUAL = 10 };

static bool is_range(const tt_kept_block *b)
{
    return b->stays && b->block.header.kind == TT_BLOCK_TOTALS;
}

static tt_status read_range(tt_thinner *k, const tt_kept_block *b, tt_range *range, tt_error *err)
{
    tt_log_block block = b->block;
    block.in_memory = b->payload;
    TT_TRY(tt_range_decode(&k->unpacker, &k->file, k->name, &block, TT_READ_ALL, range, err));
    return k->unpacker.fault
               ? tt_fail_in(err, TT_BAD_INPUT, k->name, "a block of totals is damaged: %s", k->unpacker.fault)
               : TT_OK;
}

/* Puts the range in the place of block `at`. */
static tt_status replace_range(tt_thinner *k, uint32_t stream, size_t at, const tt_range *range, tt_error *err)
{
    tt_kept_blocks *blocks = &k->streams.at[stream].blocks;
    TT_TRY(tt_keep_range(k, stream, range, TT_BLOCK_TOTALS, err));
    free(blocks->at[at].payload);
    blocks->at[at] = blocks->at[--blocks->len];
    return TT_OK;
}

/* Joins the ranges among the blocks from `first` up to `end` to `all`, and drops them. With `is_pooled`, they are
 * another process's, and go to the first track. */
static tt_status gather(tt_thinner *k, tt_kept_block *first, const tt_kept_block *end, bool loosely, bool is_pooled,
                        tt_range *all, tt_error *err)
{
    tt_status status = TT_OK;
    for (tt_kept_block *b = first; b < end && status == TT_OK; b++) {
        tt_range next = {0};
        if (!is_range(b))
            continue;
        status = read_range(k, b, &next, err);
        for (size_t i = 0; is_pooled && i < next.groups.len; i++)
            next.groups.at[i].track = 0;
        if (status == TT_OK && !tt_range_join(all, &next, loosely))
            status = tt_no_memory(err);
        b->stays = false;
        tt_range_free(&next);
    }
    return status;
}

typedef struct {
    size_t first, last; /* Blocks. */
    uint64_t time, steps, raw_size;
} run;

static bool can_join(const run *r)
{
    return r[0].steps + r[1].steps <= TT_MOST_RANGE_STEPS && r[0].raw_size + r[1].raw_size <= TT_MAX_BLOCK / 2;
}

/* Always the two shortest neighbours, so that ranges come to be of about equal length. */
static size_t plan_runs(run *runs, size_t count, size_t most)
{
    while (count > most) {
        run *best = NULL;
        for (run *r = runs; r + 1 < runs + count; r++)
            if (can_join(r) && (!best || r[0].time + r[1].time < best[0].time + best[1].time))
                best = r;
        if (!best)
            break;
        *best = (run){best->first, best[1].last, best[0].time + best[1].time, best[0].steps + best[1].steps,
                      best[0].raw_size + best[1].raw_size};
        memmove(best + 1, best + 2, (size_t)(runs + --count - best - 1) * sizeof *runs);
    }
    return count;
}

static tt_status join_ranges(tt_thinner *k, uint32_t stream, size_t most, tt_error *err)
{
    tt_kept_blocks *blocks = &k->streams.at[stream].blocks;
    TT_VEC(run) runs = {0};
    tt_status status = TT_OK;
    for (size_t i = 0; i < blocks->len && status == TT_OK; i++) {
        const tt_block_header *h = &blocks->at[i].block.header;
        if (is_range(&blocks->at[i]) &&
            !TT_PUSH(runs, (run){i, i, (uint64_t)(h->max_time - h->min_time) / 4, h->count, h->raw_size}))
            status = tt_no_memory(err);
    }
    for (size_t i = 0, count = runs.len ? plan_runs(runs.at, runs.len, most) : 0; i < count && status == TT_OK; i++) {
        tt_range all = {0};
        if (runs.at[i].first == runs.at[i].last)
            continue;
        status = gather(k, blocks->at + runs.at[i].first, blocks->at + runs.at[i].last + 1, most < MOST_RANGES, false,
                        &all, err);
        if (status == TT_OK)
            status = replace_range(k, stream, runs.at[i].first, &all, err);
        tt_range_free(&all);
    }
    free(runs.at);
    return status;
}

typedef struct {
    uint64_t bytes, steps;
    uint64_t idle_bytes;   /* Of the processes for which pool_idle would make room, with their names. */
    tt_kept_block *oldest; /* The oldest range that has many steps. */
} census;

/* Such as a loader's worker of an earlier epoch. */
static bool is_idle(const tt_thinner *k, const tt_kept_stream *s)
{
    if (!s->is_closed || s->steps || !s->windows || s == k->streams.at || !s->blocks.len)
        return false;
    for (const tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++)
        if (b->block.header.kind == TT_BLOCK_EVENTS)
            return false;
    return true;
}

static census take_census(const tt_thinner *k)
{
    census c = {0};
    for (const tt_kept_stream *s = k->streams.at; s < TT_END(k->streams); s++) {
        bool counts_whole = is_idle(k, s);
        for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++) {
            const tt_block_header *h = &b->block.header;
            c.idle_bytes += counts_whole ? tt_bytes_that_stay(b) : 0;
            if (!is_range(b))
                continue;
            c.bytes += tt_bytes_of(b);
            c.steps += h->count;
            if (h->count > FEW_STEPS && !b->is_coarsest && (!c.oldest || h->min_time < c.oldest->block.header.min_time))
                c.oldest = b;
        }
    }
    return c;
}

/* The totals of all such processes go to the first of them, and the rest of the others goes altogether. */
static tt_status pool_idle(tt_thinner *k, tt_error *err)
{
    tt_range all = {0};
    tt_status status = TT_OK;
    uint32_t first = TT_NONE;
    for (uint32_t i = 0; i < k->streams.len && status == TT_OK; i++) {
        tt_kept_stream *s = &k->streams.at[i];
        if (!is_idle(k, s))
            continue;
        status = gather(k, s->blocks.at, TT_END(s->blocks), true, true, &all, err);
        for (; first != TT_NONE && s->blocks.len; s->blocks.len--)
            free(TT_END(s->blocks)[-1].payload);
        first = TT_MIN(first, i);
    }
    if (status == TT_OK && first != TT_NONE)
        status = tt_keep_range(k, first, &all, TT_BLOCK_TOTALS, err);
    tt_range_free(&all);
    return status;
}

static tt_status coarsen(tt_thinner *k, tt_kept_block *b, tt_error *err)
{
    uint32_t stream = b->block.header.stream, before = b->block.header.count;
    size_t at = (size_t)(b - k->streams.at[stream].blocks.at);
    tt_range range = {0};
    tt_status status = read_range(k, b, &range, err);
    if (status == TT_OK)
        status = tt_range_coarsen(&range, COARSER) ? replace_range(k, stream, at, &range, err) : tt_no_memory(err);
    k->streams.at[stream].blocks.at[at].is_coarsest = range.steps.len == before;
    tt_range_free(&range);
    return status;
}

static tt_status fit_ranges(tt_thinner *k, uint64_t room, uint64_t *bytes, tt_error *err)
{
    if (take_census(k).idle_bytes > room / 4)
        TT_TRY(pool_idle(k, err));
    for (size_t most = MOST_RANGES;; most /= 2) {
        for (uint32_t i = 0; i < k->streams.len; i++)
            TT_TRY(join_ranges(k, i, most, err));
        census c = take_census(k);
        for (; c.bytes > room && c.oldest && (most == 1 || (most <= FEW_RANGES && 2 * c.steps * STEP_BYTES > room));
             c = take_census(k))
            TT_TRY(coarsen(k, c.oldest, err));
        *bytes = c.bytes;
        if (c.bytes <= room || most == 1)
            return TT_OK;
    }
}

static int by_falling_priority(const void *a, const void *b)
{
    return TT_ORDER((*(tt_kept_block *const *)b)->priority, (*(tt_kept_block *const *)a)->priority);
}

static int latest_first(const void *a, const void *b)
{
    const tt_kept_block *x = *(tt_kept_block *const *)a, *y = *(tt_kept_block *const *)b;
    return TT_ORDER(y->block.header.max_time, x->block.header.max_time);
}

/* Readers rely on it that every step has its cells from the first block of ordinary steps on. */
static uint64_t keep_singles(tt_kept_block **all, size_t count, uint64_t room, uint64_t for_unusual)
{
    uint64_t bytes = 0;
    qsort(all, count, sizeof(tt_kept_block *), by_falling_priority);
    for (size_t i = 0; i < count && all[i]->priority; i++)
        if ((all[i]->stays = bytes + tt_bytes_of(all[i]) <= for_unusual))
            bytes += tt_bytes_of(all[i]);
    qsort(all, count, sizeof(tt_kept_block *), latest_first);
    size_t end = 0;
    for (; end < count && (all[end]->stays || bytes + tt_bytes_of(all[end]) <= room); end++) {
        bytes += all[end]->stays ? 0 : tt_bytes_of(all[end]);
        all[end]->stays = true;
    }
    for (size_t i = 0; end < count && i < end; i++)
        if (!all[i]->priority && all[i]->block.header.min_time <= all[end]->block.header.max_time) {
            all[i]->stays = false;
            bytes -= tt_bytes_of(all[i]);
        }
    return bytes;
}

tt_status tt_shrink_totals(tt_thinner *k, uint64_t room, uint64_t *bytes, tt_error *err)
{
    for (tt_kept_stream *s = k->streams.at; s < TT_END(k->streams); s++)
        for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++)
            b->stays |= b->block.header.kind == TT_BLOCK_TOTALS;
    TT_TRY(fit_ranges(k, room / 100 * FOR_RANGES, bytes, err));
    TT_VEC(tt_kept_block *) singles = {0};
    bool ok = true;
    for (tt_kept_stream *s = k->streams.at; s < TT_END(k->streams); s++)
        for (tt_kept_block *b = s->blocks.at; ok && b < TT_END(s->blocks); b++)
            /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
            ok = b->block.header.kind != TT_BLOCK_STEP_TOTALS || TT_PUSH(singles, b);
    if (ok && singles.len)
        *bytes += keep_singles(singles.at, singles.len, room - TT_MIN(*bytes, room), room / 100 * FOR_UNUSUAL);
    free(singles.at);
    TT_NEED(ok, err);
    return TT_OK;
}
