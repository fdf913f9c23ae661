/* A collective that no rank can leave before all have entered ends on all at nearly one moment. So a rank's clock is
 * off by the median difference between its ends and those of ranks that are aligned already. */
#include <inttypes.h>

#include "analysis/ranks/job.h"
#include "util/arrays.h"
#include "util/number.h"
#include "util/sums.h"

/* Clocks drift, so each stretch of so many ends and so much time has an offset of its own. */
enum { STRETCH_ENDS = 32, NOTABLE_OFFSET = 2000000 };
static const int64_t stretch_time = INT64_C(60000000000);

typedef struct {
    int64_t until, offset;
} stretch;

typedef struct {
    tt_job *job;
    TT_VEC(stretch) stretches;
    tt_map stretch_of; /* Each clock's first. */
    TT_VEC(int64_t) differences;
    TT_VEC(uint32_t) queue;
} aligner;

static bool tells_time(const tt_job *job, const tt_collective *c)
{
    return job->matches.at[c->match].is_matched && tt_comm_synchronizes(c->kind) && !c->is_unfinished;
}

static int ascending(const void *a, const void *b)
{
    return TT_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static int64_t shifted(int64_t time, int64_t offset)
{
    time = tt_minus(time, offset);
    return TT_MIN(TT_MAX(time, 1 - TT_TIME_LIMIT), TT_TIME_LIMIT - 1);
}

static bool find_stretches(aligner *a, const tt_rank *rank)
{
    const tt_collective *c = rank->collectives.at, *end = TT_END(rank->collectives);
    bool is_rough = true; /* An all-to-all's shares may be uneven, and so its ends; it is the last resort. */
    for (; c < end; c++)
        is_rough &= !tells_time(a->job, c) || !a->job->matches.at[c->match].has_end || c->kind == TT_COMM_ALL_TO_ALL;
    int64_t offset = 0;
    c = rank->collectives.at;
    do {
        const tt_collective *first = c;
        a->differences.len = 0;
        for (; c < end && (a->differences.len < STRETCH_ENDS || c->start - first->start < stretch_time); c++) {
            const tt_match *match = &a->job->matches.at[c->match];
            if (tells_time(a->job, c) && match->has_end && (is_rough || c->kind != TT_COMM_ALL_TO_ALL) &&
                !TT_PUSH(a->differences, c->end - match->end))
                return false;
        }
        if (a->differences.len >= (first == rank->collectives.at ? 1 : STRETCH_ENDS)) {
            TT_SORT(a->differences, ascending);
            offset = a->differences.at[(a->differences.len - 1) / 2];
        }
        if (!TT_PUSH(a->stretches, (stretch){c < end ? c->start : INT64_MAX, offset}))
            return false;
    } while (c < end);
    return true;
}

static void shift(const stretch **in, int64_t *start, int64_t *end)
{
    while (*start >= (*in)->until && (*in)->until != INT64_MAX)
        ++*in;
    *start = shifted(*start, (*in)->offset);
    *end = shifted(*end, (*in)->offset);
}

/* Ranks with one clock take the offsets of the first of them: gloo's ends differ by milliseconds on busy cores. */
static bool shift_rank(aligner *a, tt_rank *rank)
{
    uint32_t first = rank->facts.clock ? tt_map_get(&a->stretch_of, rank->facts.clock, 0) : TT_NONE;
    if (first == TT_NONE) {
        first = (uint32_t)a->stretches.len;
        if (!find_stretches(a, rank) || !tt_map_put(&a->stretch_of, rank->facts.clock, 0, first))
            return false;
    }
    const stretch *in = &a->stretches.at[first];
    rank->clock_offset = in->offset;
    for (tt_rank_step *step = rank->steps.at + 1; step < TT_END(rank->steps); step++)
        shift(&in, &step->start, &step->end);
    in = &a->stretches.at[first];
    for (tt_collective *c = rank->collectives.at; c < TT_END(rank->collectives); c++)
        shift(&in, &c->start, &c->end);
    return true;
}

/* Aligns a rank, and queues those that it meets. */
static bool align(aligner *a, tt_rank *rank)
{
    tt_job *job = a->job;
    if (!shift_rank(a, rank))
        return false;
    for (const tt_collective *c = rank->collectives.at; c < TT_END(rank->collectives); c++) {
        tt_match *match = &job->matches.at[c->match];
        if (!tells_time(job, c) || match->has_end)
            continue;
        match->has_end = rank->is_aligned = true;
        match->end = c->end;
        for (size_t i = 0; i < match->count; i++) {
            uint32_t other = tt_members(job, match)[i]->rank;
            if (!job->ranks.at[other].is_aligned && !TT_PUSH(a->queue, other))
                return false;
            job->ranks.at[other].is_aligned = true;
        }
    }
    return true;
}

bool tt_align_clocks(tt_job *job)
{
    aligner a = {.job = job};
    const tt_rank *furthest = NULL;
    bool ok = true;
    for (size_t i = 0, next = 0; ok && i < job->order.len; i++) {
        tt_rank *rank = &job->ranks.at[job->order.at[i]];
        tt_map_clear(&a.stretch_of); /* Ranks that meet none of those before them have another first rank. */
        ok = rank->is_aligned || align(&a, rank);
        while (ok && next < a.queue.len)
            ok = align(&a, &job->ranks.at[a.queue.at[next++]]);
        if (llabs(rank->clock_offset) > (furthest ? llabs(furthest->clock_offset) : NOTABLE_OFFSET))
            furthest = rank;
    }
    if (furthest)
        tt_note(&job->notes, TT_NOTE_REMARK, "corrected the ranks' clocks by up to %s (rank %" PRId64 ")",
                tt_time_words(llabs(furthest->clock_offset)).text, furthest->number);
    tt_map_free(&a.stretch_of);
    free(a.stretches.at);
    free(a.differences.at);
    free(a.queue.at);
    return ok;
}
