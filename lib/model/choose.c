/* The rules that choose steps from the data: salus, steady and --warmup. */
#include <inttypes.h>

#include "model/survey.h"
#include "totals/totals.h"

typedef TT_VEC(int64_t) numbers;

static int ascending(const void *a, const void *b)
{
    return TT_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static void sort(int64_t *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof *values, ascending);
}

static int64_t median(int64_t *values, size_t count)
{
    sort(values, count);
    return values[count / 2];
}

/* Notes the steps as --steps would take them, such as "3,7,10-20". */
static void note_steps(tt_query *q, const char *before, numbers *steps, const char *after)
{
    enum { MOST_RANGES = 12 };
    tt_buf list = {0};
    sort(steps->at, steps->len);
    for (size_t i = 0, ranges = 0; i < steps->len; i++) {
        if (ranges++ == MOST_RANGES) {
            tt_buf_printf(&list, " and more");
            break;
        }
        int64_t first = steps->at[i];
        while (i + 1 < steps->len && (uint64_t)steps->at[i + 1] - (uint64_t)steps->at[i] <= 1)
            i++;
        tt_buf_printf(&list, "%s%" PRId64, list.len ? "," : "", first);
        if (steps->at[i] != first)
            tt_buf_printf(&list, "-%" PRId64, steps->at[i]);
    }
    if (list.len && !list.failed)
        tt_note(&q->notes, "%s step%s %s%s", before, steps->at[0] == steps->at[steps->len - 1] ? "" : "s", list.at,
                after);
    free(list.at);
}

static bool choose_salus(tt_query *q, const tt_survey *survey, numbers *picked)
{
    enum { SETUP_STEPS = 10, FEW_KERNELS = 10, FEW_OPS = 200 };
    for (const tt_step_group *g = survey->groups.at; g < TT_END(survey->groups); g++)
        if (g->number > SETUP_STEPS && g->kernels > FEW_KERNELS && g->ops > FEW_OPS && !TT_PUSH(*picked, g->number))
            return false;
    if (!picked->len) {
        if (survey->groups.len)
            tt_note(&q->notes, "using all steps: Salus's rule (above 10, with over 10 kernels and 200 ops) picks none");
        return true;
    }
    sort(picked->at, picked->len);
    if (picked->len > 1)
        memmove(picked->at, picked->at + 1, --picked->len * sizeof *picked->at);
    for (tt_step *step = q->steps.steps.at; step < TT_END(q->steps.steps); step++)
        step->selected =
            step->numbered && bsearch(&step->number, picked->at, picked->len, sizeof *picked->at, ascending);
    note_steps(q, "using", picked, ", by Salus's rule; --steps all uses every step");
    return true;
}

static int64_t length_of(const tt_step *step)
{
    return step->end - step->start;
}

/* Training that is followed by a longer evaluation is no warm-up: it comes again, or is much of the run. Gives its
 * number of ops, or -1. */
static int64_t leading_kind(tt_step *const *steps, size_t count, int64_t usual)
{
    size_t first = 0, end = 0, peers = 0;
    for (; end - first < TT_STEPS_OF_A_KIND; end++) {
        if (end == count || tt_ops_are_alike(steps[end]->ops, usual))
            return -1;
        first = steps[end]->ops < usual ? end + 1 : tt_ops_are_alike(steps[end]->ops, steps[first]->ops) ? first : end;
    }
    int64_t ops = steps[end - 1]->ops;
    for (size_t i = 0; i < count; i++)
        if (tt_ops_are_alike(steps[i]->ops, ops) && (++peers * 4 >= count || i >= count / 2))
            return ops;
    return -1;
}

/* The lengths of the later half of the steps that have about so many ops. */
static size_t later_lengths(tt_step *const *steps, size_t count, int64_t ops, int64_t *lengths)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (tt_ops_are_alike(steps[i]->ops, ops))
            lengths[found++] = length_of(steps[i]);
    memmove(lengths, lengths + found / 2, (found - found / 2) * sizeof *lengths);
    return found - found / 2;
}

/* The later half of a session's steps shows what steady is. Warm-up is the leading steps that are clearly slower than
 * that, or run another number of ops. An unfinished last step has no end mark, or under half the ops. */
static bool drop_unsteady(tt_step *const *steps, size_t count, int64_t *scratch, numbers *warm_up, numbers *unfinished)
{
    if (count > 1) {
        size_t from = (count - 1) / 2;
        for (size_t i = from; i + 1 < count; i++)
            scratch[i - from] = steps[i]->ops;
        const tt_step *last = steps[count - 1];
        bool is_stub = last->ops * INT64_C(2) < median(scratch, count - 1 - from) &&
                       !tt_ops_are_alike(last->ops, steps[count - 2]->ops);
        if ((last->started && !last->ended) || is_stub) {
            steps[--count]->selected = false;
            if (!TT_PUSH(*unfinished, last->number))
                return false;
        }
    }
    size_t later = count - count / 2;
    tt_step *const *half = steps + count / 2;
    for (size_t i = 0; i < later; i++)
        scratch[i] = half[i]->ops;
    int64_t ops = median(scratch, later), leading = leading_kind(steps, count, ops);
    ops = leading < 0 ? ops : leading;
    /* Where kinds take turns, the others' lengths say nothing of this one's. */
    later = later_lengths(steps, count, ops, scratch);
    int64_t usual = median(scratch, later);
    for (size_t i = 0; i < later; i++)
        scratch[i] = llabs(scratch[i] - usual);
    int64_t spread = median(scratch, later);
    for (size_t i = 0; i + 1 < count; i++) {
        int64_t excess = length_of(steps[i]) - usual;
        if (!(excess > usual / 4 && excess / 6 > spread) && tt_ops_are_alike(steps[i]->ops, ops))
            break;
        steps[i]->selected = false;
        if (!TT_PUSH(*warm_up, steps[i]->number))
            return false;
    }
    return true;
}

/* Within a session, the table's order is that of time. */
static int by_session(const void *a, const void *b)
{
    const tt_step *x = *(tt_step *const *)a, *y = *(tt_step *const *)b;
    return x->session != y->session ? TT_ORDER(x->session, y->session) : TT_ORDER(x, y);
}

static bool choose_by_session(tt_query *q, tt_step **steps, int64_t *scratch, numbers dropped[2])
{
    size_t count = 0;
    bool steady = q->selection.rule == TT_STEPS_STEADY;
    uint64_t warmup = q->selection.given.warmup;
    for (tt_step *step = q->steps.steps.at; step < TT_END(q->steps.steps); step++)
        if (step->numbered && step->start <= step->end)
            steps[count++] = step;
    qsort(steps, count, sizeof(tt_step *), by_session);
    int64_t first_kept = INT64_MAX;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && steps[end]->session == steps[first]->session)
            end++;
        if (steady) {
            q->steps.steps.at[q->steps.sessions.at[steps[first]->session].outside].selected = false;
            if (!drop_unsteady(steps + first, end - first, scratch, &dropped[0], &dropped[1]))
                return false;
        }
        for (size_t i = first; i < end; i++) {
            steps[i]->selected &= i - first >= warmup;
            first_kept = steps[i]->selected ? TT_MIN(first_kept, steps[i]->start) : first_kept;
        }
    }
    if (warmup && count)
        q->outside_from = first_kept;
    if (!count)
        tt_note(&q->notes, "using everything: the trace has no steps; --step-marker can cut some");
    else if (first_kept == INT64_MAX)
        tt_note(&q->notes, "no step is selected once --warmup has dropped %" PRIu64, warmup);
    else if (steady && !dropped[0].len && !dropped[1].len)
        tt_note(&q->notes, "every step is steady");
    note_steps(q, "dropped warm-up", &dropped[0], "");
    note_steps(q, "dropped unfinished", &dropped[1], "");
    return true;
}

static bool apply_rules(tt_query *q, const tt_survey *survey)
{
    numbers lists[3] = {0};
    bool ok = q->selection.rule != TT_STEPS_SALUS || choose_salus(q, survey, &lists[2]);
    if (ok && (q->selection.rule == TT_STEPS_STEADY || q->selection.given.warmup)) {
        tt_step **steps = malloc((q->steps.steps.len + 1) * sizeof(tt_step *));
        int64_t *scratch = malloc((q->steps.steps.len + 1) * sizeof *scratch);
        ok = steps && scratch && choose_by_session(q, steps, scratch, lists);
        free(steps);
        free(scratch);
    }
    for (size_t i = 0; i < TT_COUNT(lists); i++)
        free(lists[i].at);
    return ok;
}

tt_status tt_query_choose_steps(tt_query *q, const tt_observer *observer, tt_error *err)
{
    tt_step_rule rule = q->selection.rule;
    if (!observer && !q->from_totals && rule != TT_STEPS_SALUS && rule != TT_STEPS_STEADY && !q->selection.given.warmup)
        return TT_OK;
    tt_survey survey = {.also = observer ? *observer : (tt_observer){0}};
    tt_status status = q->from_totals ? tt_totals_survey(q, err) : tt_survey_run(&survey, q, err);
    if (status == TT_OK && !apply_rules(q, &survey))
        status = tt_no_memory(err);
    if (status == TT_OK && q->totals && !(q->flags & TT_QUERY_NO_OPS) && !tt_totals_settle(q))
        status = tt_no_memory(err);
    tt_survey_free(&survey);
    return status;
}
