/* What the two tables share. */
#include "analysis/ranks/job.h"

#include <inttypes.h>

uint32_t tt_job_add_text(tt_job *job, tt_str text)
{
    return job->texts.items.len || tt_intern(&job->texts, TT_STR("")) == 0 ? tt_intern(&job->texts, text) : TT_NONE;
}

void tt_job_free(tt_job *job)
{
    for (tt_rank *rank = job->ranks.at; rank < TT_END(job->ranks); rank++) {
        free(rank->steps.at);
        free(rank->collectives.at);
        free(rank->costs.at);
    }
    free(job->ranks.at);
    free(job->order.at);
    free(job->meetings.at);
    free((void *)job->members.at);
    tt_interner_free(&job->texts);
    tt_notes_free(&job->notes);
    tt_notes_free(&job->verdicts);
}

void tt_describe_meeting(tt_buf *out, const tt_job *job, uint32_t meeting)
{
    const tt_collective *first = tt_members(job, &job->meetings.at[meeting])[0];
    tt_buf_printf(out, "%s %" PRIu32 "%s%s", tt_comm_name(first->kind), job->meetings.at[meeting].sequence,
                  first->group ? " of group " : "", tt_job_text(job, first->group).at);
}

void tt_end_list(tt_buf *out, tt_number_list *list)
{
    enum { MOST_RUNS = 12 };
    if (!list->count || list->runs++ > MOST_RUNS)
        return;
    tt_buf_str(out, list->runs > 1 ? TT_STR(",") : TT_STR(""));
    if (list->runs > MOST_RUNS)
        tt_buf_str(out, TT_STR("..."));
    else
        tt_buf_printf(out, "%" PRId64, list->first);
    if (list->runs <= MOST_RUNS && list->last > list->first)
        tt_buf_printf(out, "-%" PRId64, list->last);
}

void tt_list_number(tt_buf *out, tt_number_list *list, int64_t number)
{
    if (!list->count || number <= list->last || number - 1 != list->last) {
        tt_end_list(out, list);
        list->first = number;
    }
    list->last = number;
    list->count++;
}

static tt_status prepare(tt_job_answer *a, tt_trace *trace, const tt_select *select, tt_part_kind kind, tt_error *err)
{
    void *state = &a->own;
    if (trace->merged)
        TT_TRY(tt_merged_state(trace, kind, &state, err));
    tt_job *job = a->job = state;
    TT_TRY(trace->merged ? tt_query_open(&a->query, trace, select, TT_QUERY_MERGED, err)
                         : tt_job_gather(job, &a->query, trace, select, kind, err));
    if (!job->is_analysed && job->order.len) /* An earlier try ran out of memory halfway. */
        return tt_no_memory(err);
    TT_NEED(job->is_analysed || (job->is_analysed = tt_number_ranks(job) && tt_match_collectives(job) &&
                                                    tt_align_clocks(job) && tt_find_waits(job) && tt_find_stops(job) &&
                                                    (kind != TT_PART_RANKS || tt_find_stragglers(job))),
            err);
    tt_notes_copy(&a->query.notes, &job->notes);
    tt_notes_copy(&a->query.notes, &job->verdicts);
    return TT_OK;
}

static void release(void *state)
{
    tt_job_answer *a = state;
    tt_job_free(&a->own);
    tt_query_close(&a->query);
    free(a->text.at);
    free(a);
}

tt_status tt_job_table(tt_trace *trace, const tt_select *select, tt_part_kind kind, const tt_column *columns,
                       size_t width, tt_status (*fill)(void *answer, tt_table *table, tt_error *err), tt_table **out,
                       tt_error *err)
{
    *out = NULL;
    tt_job_answer *a = calloc(1, sizeof *a);
    TT_NEED(a, err);
    tt_status status = prepare(a, trace, select, kind, err);
    return tt_query_table(&a->query, status, columns, width, (tt_row_source){fill, release, a}, out, err);
}

const tt_rank *tt_answer_rank(tt_job_answer *a)
{
    tt_globs wanted = a->query.selection.given.sess;
    for (; a->next_rank < a->job->order.len; a->next_rank++, a->query.passed_over++) {
        const tt_rank *rank = &a->job->ranks.at[a->job->order.at[a->next_rank]];
        if (!wanted.count || tt_globs_match(wanted, tt_job_text(a->job, rank->facts.sess)))
            return rank;
    }
    return NULL;
}
