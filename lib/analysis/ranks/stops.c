/* Where a hung or killed job stood: the collectives that some ranks entered, and not all finished. */
#include <inttypes.h>

#include "analysis/ranks/job.h"
#include "util/text.h"

enum { MOST_TOLD = 8 };

typedef struct {
    tt_job *job;
    tt_map in_group; /* By rank and group. */
    uint32_t *sizes; /* By group: its ranks that are seen. */
    bool *is_inside; /* By rank, of the match in hand. */
    tt_buf text;
} finder;

/* The last collectives of a profiler's window differ from rank to rank in any job. */
static bool is_stuck(const finder *f, const tt_collective *c)
{
    const tt_rank *rank = &f->job->ranks.at[c->rank];
    return c->is_unfinished ||
           (rank->facts.is_whole && !rank->repeats && !c->is_stray && c->group && !tt_comm_is_pairwise(c->kind) &&
            f->job->matches.at[c->match].count < f->sizes[c->group]);
}

/* A GPU keeps back the records of the last few that it did finish. Another rank's show that those are over. */
static bool has_ended_elsewhere(const finder *f, const tt_collective *c)
{
    const tt_match *match = &f->job->matches.at[c->match];
    for (size_t i = 0; match->count >= f->sizes[c->group] && i < match->count; i++)
        if (!tt_members(f->job, match)[i]->is_unfinished)
            return true;
    return false;
}

/* NULL if it has none. */
static const tt_collective *stop_of(const finder *f, const tt_rank *rank)
{
    const tt_collective *first = NULL;
    for (const tt_collective *c = rank->collectives.at; c < TT_END(rank->collectives); c++) {
        if (!is_stuck(f, c))
            continue;
        if (!has_ended_elsewhere(f, c))
            return c;
        first = first ? first : c;
    }
    return first;
}

static bool is_absent(const finder *f, uint32_t index, const tt_collective *c)
{
    const tt_rank *rank = &f->job->ranks.at[index];
    bool is_everyones = c->group_size && c->group_size == rank->facts.world_size;
    return !f->is_inside[index] && !rank->repeats && !c->is_stray && !tt_comm_is_pairwise(c->kind) &&
           (is_everyones || tt_map_get(&f->in_group, index, c->group) != TT_NONE);
}

static size_t list_ranks(finder *f, const tt_collective *c, bool inside)
{
    tt_job *job = f->job;
    tt_number_list list = {0};
    for (const uint32_t *index = job->order.at; index < TT_END(job->order); index++) {
        tt_rank *rank = &job->ranks.at[*index];
        if (inside ? !f->is_inside[*index] : !is_absent(f, *index, c))
            continue;
        if (!list.count)
            tt_buf_printf(&f->text, inside ? ": entered by rank " : "; never entered by rank ");
        tt_list_number(&f->text, &list, rank->number);
        rank->never_entered = inside || rank->never_entered ? rank->never_entered : c->match + 1;
    }
    tt_end_list(&f->text, &list);
    return list.count;
}

static void tell(finder *f, const tt_collective *c, bool aloud)
{
    tt_job *job = f->job;
    const tt_match *match = &job->matches.at[c->match];
    memset(f->is_inside, 0, job->ranks.len * sizeof(bool));
    for (size_t i = 0; i < match->count; i++)
        f->is_inside[tt_members(job, match)[i]->rank] = true;
    f->text.len = 0;
    tt_buf_str(&f->text, TT_STR("the logs end in "));
    tt_describe_match(&f->text, job, c->match);
    if (c->step)
        tt_buf_printf(&f->text, ", in step %" PRId64, job->ranks.at[c->rank].steps.at[c->step].number);
    list_ranks(f, c, true);
    size_t absent = list_ranks(f, c, false);
    for (uint32_t i = 0; absent == 1 && i < job->ranks.len; i++)
        if (is_absent(f, i, c) && job->ranks.at[i].facts.last_seen)
            tt_buf_printf(&f->text, ", which was last seen at %s",
                          tt_job_text(job, job->ranks.at[i].facts.last_seen).at);
    if (aloud)
        tt_note(&job->notes, TT_NOTE_FOUND, "%s", tt_buf_string(&f->text).at);
}

static bool find(finder *f, tt_map *told)
{
    tt_job *job = f->job;
    f->sizes = calloc(job->texts.items.len + 1, sizeof *f->sizes);
    f->is_inside = calloc(job->ranks.len + 1, sizeof *f->is_inside);
    if (!f->sizes || !f->is_inside)
        return false;
    for (uint32_t i = 0; i < job->ranks.len; i++) {
        const tt_rank *rank = &job->ranks.at[i];
        for (const tt_collective *c = rank->collectives.at; c < TT_END(rank->collectives); c++) {
            f->sizes[c->group] +=
                rank->facts.is_whole && !rank->repeats && tt_map_get(&f->in_group, i, c->group) == TT_NONE;
            if (!tt_map_put(&f->in_group, i, c->group, 0))
                return false;
        }
    }
    for (const uint32_t *index = job->order.at; index < TT_END(job->order); index++) {
        tt_rank *rank = &job->ranks.at[*index];
        const tt_collective *c = stop_of(f, rank);
        if (!c)
            continue;
        rank->stopped_in = c->match + 1;
        if (tt_map_get(told, c->match, 0) == TT_NONE)
            tell(f, c, told->len < MOST_TOLD);
        if (!tt_map_put(told, c->match, 0, 0))
            return false;
    }
    return !f->text.failed;
}

bool tt_find_stops(tt_job *job)
{
    finder f = {.job = job};
    tt_map told = {0};
    bool ok = find(&f, &told);
    tt_map_free(&told);
    tt_map_free(&f.in_group);
    free(f.sizes);
    free(f.is_inside);
    free(f.text.at);
    return ok;
}
