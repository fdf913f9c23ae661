/* Each op's last event, with the number of times that the op failed before it. */
#include "model/analysis.h"

static const tt_column columns[] = {
    TT_TIME_COLUMN("timestamp"), TT_TEXT_COLUMN("sess"),
    TT_INT_COLUMN("step"),       {"name", TT_TYPE_TEXT, TT_HINT_REDUNDANT},
    TT_TEXT_COLUMN("op"),        TT_TEXT_COLUMN("kernel"),
    TT_INT_COLUMN("failed"),
};

typedef struct {
    tt_query query;
    uint32_t done;
} failures;

/* The phase called "done"; for a program that has none, the last that it declared. */
static uint32_t done_phase(const tt_trace *trace)
{
    uint32_t last = TT_NONE;
    for (uint32_t i = 0; i < trace->names.phases.len; i++) {
        const tt_phase_def *phase = &trace->names.phases.at[i];
        if (!(phase->flags & TT_PHASE_COLUMN))
            continue;
        if (tt_str_equal(tt_trace_string(trace, phase->name), TT_STR("done")))
            return i;
        last = i;
    }
    return last;
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    failures *f = state;
    tt_query *q = &f->query;
    while (!tt_table_full(table)) {
        const tt_event *event;
        const tt_context *context;
        TT_TRY(tt_pass_next(q, &event, &context, err));
        if (!event) {
            tt_query_explain_empty(q, table, "ops with a 'done' event");
            break;
        }
        if (event->kind != TT_EV_PHASE || event->phase != f->done)
            continue;
        if (!tt_keeps_event(q, event, context)) {
            q->passed_over++;
            continue;
        }
        tt_put_int(table, event->time);
        tt_put_text(table, tt_query_sess(q, context->step));
        tt_put_step(table, q, context->step);
        tt_put_op(table, q, event->site, TT_EV_PHASE, (tt_identity){0});
        tt_put_int_if(table, tt_has_value(event, TT_V_FAILURES), event->value[TT_V_FAILURES]);
        tt_row_end(table);
    }
    return TT_OK;
}

static tt_status begin(void *state, tt_question *question, tt_error *err)
{
    failures *f = state;
    f->done = done_phase(question->trace);
    TT_TRY(tt_question_choose_steps(question, TT_QUERY_SOURCE_STEPS | TT_QUERY_MAY_SKIP | TT_QUERY_INTERNAL, err));
    return tt_pass_begin(&f->query, (tt_needs){.time_order = true}, err);
}

const tt_analysis tt_failures_analysis = {
    .size = sizeof(failures),
    TT_COLUMNS(columns),
    .begin = begin,
    .fill = fill,
};

tt_status tt_failures(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err)
{
    return tt_ask(trace, select, (tt_question){.analysis = &tt_failures_analysis}, out, err);
}
