#include "analysis/time/timeline.h"

#include "util/arrays.h"

static bool add_period(tt_session_timeline *line, tt_period period)
{
    return period.end <= (line->periods.len ? TT_END(line->periods)[-1].end : line->start) ||
           TT_PUSH(line->periods, period);
}

static int by_start(const void *a, const void *b)
{
    const tt_step *x = *(const tt_step *const *)a, *y = *(const tt_step *const *)b;
    if (x->session != y->session)
        return TT_ORDER(x->session, y->session);
    return x->start != y->start ? TT_ORDER(x->start, y->start) : TT_ORDER(x, y);
}

/* Python's steps leave no gaps, so a jump in their numbers is a stretch that was not recorded. */
static tt_cause cause_between(const tt_query *q, const tt_step *before, const tt_step *after)
{
    const tt_source *source = q->trace->sources.at[q->steps.sessions.at[after->session].process];
    bool jumps = before->number >= 0 && after->number > before->number && after->number - before->number > 1;
    return source->traits.is_recorded && jumps ? TT_CAUSE_UNRECORDED : TT_NO_CAUSE;
}

static bool lay_out(const tt_query *q, uint32_t session, const tt_step *const *steps, size_t count, tt_step_span window,
                    bool on_host, tt_session_timeline *line)
{
    uint32_t outside = q->steps.sessions.at[session].outside;
    tt_step_span whole = {tt_query_step(q, outside)->start, tt_query_step(q, outside)->end};
    for (size_t i = 0; i < count; i++)
        whole = (tt_step_span){TT_MIN(whole.first, steps[i]->start), TT_MAX(whole.last, tt_paced_end(steps[i]))};
    if (q->is_window)
        whole = window;
    line->start = whole.first;
    line->has_steps = count > 0;
    bool has_marks = q->is_window && tt_trace_has(q->trace, TT_EV_ITER_START);
    for (size_t i = 0; i < count; i++) {
        const tt_step *step = steps[i];
        int64_t start = on_host ? step->start : tt_paced_start(step), end = on_host ? step->end : tt_paced_end(step);
        /* A window's edge may lie in a step. */
        if (has_marks && !step->started && !i)
            start = whole.first;
        if (has_marks && !step->ended && i + 1 == count)
            end = whole.last;
        uint8_t before = i ? (uint8_t)cause_between(q, steps[i - 1], step) : TT_CAUSE_STARTUP;
        if (!add_period(line, (tt_period){TT_MIN(start, whole.last), outside, before}) ||
            !add_period(line, (tt_period){TT_MIN(end, whole.last), (uint32_t)(step - q->steps.steps.at), TT_NO_CAUSE}))
            return false;
    }
    return add_period(line, (tt_period){whole.last, outside, count ? TT_CAUSE_AFTER : TT_NO_CAUSE});
}

tt_session_timeline *tt_timelines_new(const tt_query *q, int64_t from, int64_t to, bool on_host)
{
    const tt_step_table *table = &q->steps;
    tt_session_timeline *lines = calloc(table->sessions.len + 1, sizeof *lines);
    const tt_step **steps = (const tt_step **)malloc((table->steps.len + 1) * sizeof(const tt_step *));
    bool ok = lines && steps;
    size_t count = 0;
    for (const tt_step *step = table->steps.at; ok && step < TT_END(table->steps); step++)
        if (tt_step_has_run(step))
            steps[count++] = step;
    if (count)
        qsort((void *)steps, count, sizeof(const tt_step *), by_start);
    size_t first = 0;
    for (uint32_t session = 0; ok && session < table->sessions.len; session++) {
        size_t end = first;
        while (end < count && steps[end]->session == session)
            end++;
        if (!q->is_window || table->sessions.at[session].process == q->window_source || end > first)
            ok = lay_out(q, session, steps + first, end - first, (tt_step_span){from, to}, on_host, &lines[session]);
        first = end;
    }
    free((void *)steps);
    if (ok)
        return lines;
    tt_timelines_free(lines, table->sessions.len);
    return NULL;
}

void tt_timelines_free(tt_session_timeline *lines, size_t sessions)
{
    for (size_t i = 0; lines && i < sessions; i++)
        free(lines[i].periods.at);
    free(lines);
}
