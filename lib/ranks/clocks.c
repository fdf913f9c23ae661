/* A collective that no rank can leave before all have entered ends on all at nearly one moment. So a rank's clock is
 * off by the median difference between its ends and those of ranks that are aligned already. */
#include <inttypes.h>

#include "memory/statistics.h"
#include "output/number.h"
#include "ranks/job.h"

/* Clocks drift, so each stretch of so many ends and so much time has an offset of its own. */
enum { STRETCH_ENDS = 32, NOTABLE_OFFSET = 2000000 };
static const int64_t stretch_time = INT64_C(60000000000);

typedef struct {
    tt_job *job;
    TT_VEC(int64_t) differences;
    TT_VEC(uint32_t) queue;
} aligner;

static bool tells_time(const tt_job *job, const tt_collective *c)
{
    return job->meetings.at[c->meeting].is_matched && tt_comm_synchronizes(c->kind) && !c->is_unfinished;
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

static bool shift_rank(aligner *a, tt_rank *rank)
{
    tt_collective *stretch = rank->collectives.at, *end = TT_END(rank->collectives);
    tt_rank_step *step = rank->steps.at + 1;
    bool is_rough = true; /* An all-to-all's shares may be uneven, and so its ends; it is the last resort. */
    for (const tt_collective *c = stretch; c < end; c++)
        is_rough &= !tells_time(a->job, c) || !a->job->meetings.at[c->meeting].has_end || c->kind == TT_COMM_ALL_TO_ALL;
    for (int64_t offset = 0; stretch < end;) {
        tt_collective *c = stretch;
        a->differences.len = 0;
        for (; c < end && (a->differences.len < STRETCH_ENDS || c->start - stretch->start < stretch_time); c++) {
            const tt_meeting *meeting = &a->job->meetings.at[c->meeting];
            if (tells_time(a->job, c) && meeting->has_end && (is_rough || c->kind != TT_COMM_ALL_TO_ALL) &&
                !TT_PUSH(a->differences, c->end - meeting->end))
                return false;
        }
        bool is_first = stretch == rank->collectives.at;
        if (a->differences.len >= (is_first ? 1 : STRETCH_ENDS)) {
            qsort(a->differences.at, a->differences.len, sizeof offset, ascending);
            offset = a->differences.at[(a->differences.len - 1) / 2];
        }
        rank->clock_offset = is_first ? offset : rank->clock_offset;
        for (; step < TT_END(rank->steps) && (c == end || step->start < c->start); step++) {
            step->start = shifted(step->start, offset);
            step->end = shifted(step->end, offset);
        }
        for (; stretch < c; stretch++) {
            stretch->start = shifted(stretch->start, offset);
            stretch->end = shifted(stretch->end, offset);
        }
    }
    return true;
}

/* Aligns a rank, and queues those that it meets. */
static bool align(aligner *a, tt_rank *rank)
{
    tt_job *job = a->job;
    if (!shift_rank(a, rank))
        return false;
    for (const tt_collective *c = rank->collectives.at; c < TT_END(rank->collectives); c++) {
        tt_meeting *meeting = &job->meetings.at[c->meeting];
        if (!tells_time(job, c) || meeting->has_end)
            continue;
        meeting->has_end = rank->is_aligned = true;
        meeting->end = c->end;
        for (size_t i = 0; i < meeting->count; i++) {
            uint32_t other = tt_members(job, meeting)[i]->rank;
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
        ok = rank->is_aligned || align(&a, rank);
        while (ok && next < a.queue.len)
            ok = align(&a, &job->ranks.at[a.queue.at[next++]]);
        if (llabs(rank->clock_offset) > (furthest ? llabs(furthest->clock_offset) : NOTABLE_OFFSET))
            furthest = rank;
    }
    if (furthest)
        tt_note(&job->notes, "corrected the ranks' clocks by up to %s (rank %" PRId64 ")",
                tt_time_words(llabs(furthest->clock_offset)).text, furthest->number);
    free(a.differences.at);
    free(a.queue.at);
    return ok;
}
