/* Every step, in order of appearance, and whether the selection takes it. */
#include "model/query.h"

static const tt_column columns[] = {
    {"sess", TT_TYPE_TEXT, TT_HINT_NONE},           {"step", TT_TYPE_INT, TT_HINT_NONE},
    {"start", TT_TYPE_TIME, TT_HINT_NONE},          {"end", TT_TYPE_TIME, TT_HINT_NONE},
    {"duration_ns", TT_TYPE_INT, TT_HINT_DURATION}, {"ops", TT_TYPE_INT, TT_HINT_NONE},
    {"kernels", TT_TYPE_INT, TT_HINT_NONE},         {"selected", TT_TYPE_INT, TT_HINT_NONE},
    {"complete", TT_TYPE_INT, TT_HINT_NONE},        {"device_events", TT_TYPE_INT, TT_HINT_NONE},
};

typedef struct {
    tt_query query;
    uint32_t next;
    TT_VEC(uint32_t) last, before_last; /* By session. */
} step_list;

static bool is_complete(const step_list *l, uint32_t index)
{
    const tt_query *q = &l->query;
    const tt_step *step = tt_query_step(q, index);
    bool is_last = l->last.at[step->session] == index;
    if (is_last && q->cuts.len) /* Its end is only where the trace stops. */
        return step->ops >= tt_query_step(q, l->before_last.at[step->session])->ops;
    if (step->started || step->ended)
        return step->started && step->ended;
    return !is_last || !q->trace->tallies[TT_TALLY_CUT].count;
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    (void)err;
    step_list *l = state;
    tt_query *q = &l->query;
    for (; l->next < q->steps.steps.len && !tt_table_full(table); l->next++) {
        const tt_step *step = tt_query_step(q, l->next);
        if (!step->numbered || step->start > step->end)
            continue;
        if (!q->sessions_kept[step->session] || step->end < q->selection.from || step->start > q->selection.to) {
            q->passed_over++;
            continue;
        }
        tt_put_text(table, tt_query_sess(q, l->next));
        const int64_t cells[] = {step->number,       step->start,   step->end,      step->end - step->start,
                                 step->ops,          step->kernels, step->selected, is_complete(l, l->next),
                                 step->device_events};
        for (size_t i = 0; i < TT_COUNT(cells); i++)
            tt_put_int(table, cells[i]);
        tt_row_end(table);
    }
    tt_query_explain_empty(
        q, table, q->passed_over ? "steps" : "steps; --step-marker cuts them at a span or kernel that repeats");
    return TT_OK;
}

static tt_status survey(step_list *l, tt_trace *trace, const tt_select *select, tt_error *err)
{
    tt_query *q = &l->query;
    TT_TRY(tt_query_open(q, trace, select, TT_QUERY_NO_OPS, err));
    TT_TRY(tt_query_choose_steps(q, &(tt_observer){0}, err));
    TT_NEED(TT_EXTEND(l->last, q->steps.sessions.len) && TT_EXTEND(l->before_last, q->steps.sessions.len), err);
    for (uint32_t i = 0; i < q->steps.steps.len; i++) {
        uint32_t session = tt_query_step(q, i)->session;
        l->before_last.at[session] = l->last.at[session];
        l->last.at[session] = i;
    }
    return TT_OK;
}

static void release(void *state)
{
    step_list *l = state;
    tt_query_close(&l->query);
    free(l->last.at);
    free(l->before_last.at);
    free(l);
}

tt_status tt_steps(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err)
{
    *out = NULL;
    step_list *l = calloc(1, sizeof *l);
    TT_NEED(l, err);
    tt_status status = survey(l, trace, select, err);
    return tt_query_table(&l->query, status, columns, TT_COUNT(columns), (tt_row_source){fill, release, l}, out, err);
}
