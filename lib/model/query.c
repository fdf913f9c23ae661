#include "model/query.h"

#include <inttypes.h>

/* A whole log with fewer is read in a fraction of a second, and its events give every figure. */
enum { EVENTS_FOR_TOTALS = 5000000 };

/* Device work belongs to the step of its launch, so an op that runs over a step's end needs the next step's too. */
static bool plan_reading(tt_query *q)
{
    size_t count = q->selection.list.len;
    if (!TT_RESERVE(q->selection.list, 2 * count))
        return false;
    tt_step_span *listed = q->selection.list.at, *to_read = listed + count;
    for (size_t i = 0; i < count; i++)
        to_read[i] = (tt_step_span){
            listed[i].first, listed[i].last + (tt_trace_has(q->trace, TT_EV_CALL) && listed[i].last < INT64_MAX)};
    q->listed = (tt_wanted_steps){.at = listed, .count = count};
    if (q->flags & TT_QUERY_MAY_SKIP && !q->selection.given.warmup && !q->selection.given.step_marker &&
        !q->selection.given.kind.count)
        q->to_read = (tt_wanted_steps){.at = to_read, .count = count};
    return true;
}

bool tt_has_recorded_steps(const tt_trace *trace)
{
    for (size_t i = 0; i < trace->sources.len; i++)
        if (strcmp(trace->sources.at[i]->profile.origin, "capture") != 0)
            return false;
    return tt_trace_has(trace, TT_EV_ITER_START);
}

static bool goes_by_totals(const tt_query *q, bool is_thinned)
{
    const tt_select *given = &q->selection.given;
    uint64_t events = 0;
    for (size_t i = 0; i < q->trace->sources.len; i++) {
        if (!q->trace->sources.at[i]->has_totals)
            return false;
        events += q->trace->sources.at[i]->events;
    }
    bool filters =
        given->op.count || given->kernel.count || given->drop.count || given->device.count || given->keep_internal;
    if (given->step_marker || q->selection.rule == TT_STEPS_SALUS || (filters && !(q->flags & TT_QUERY_NO_OPS)) ||
        (!is_thinned && events < EVENTS_FOR_TOTALS))
        return false;
    uint64_t listed = 0;
    for (const tt_step_span *span = q->selection.list.at; span < TT_END(q->selection.list); span++)
        listed += TT_MIN((uint64_t)span->last - (uint64_t)span->first, UINT32_MAX);
    return q->selection.rule != TT_STEPS_LIST || q->flags & TT_QUERY_EVERY_STEP || listed >= UINT32_MAX ||
           tt_steps_lack_detail(q->trace, q->selection.list.at, q->selection.list.len);
}

/* For a log that keeps to a size. */
static tt_status choose_totals_or_events(tt_query *q, tt_error *err)
{
    bool is_thinned = tt_is_thinned(q->trace), is_list = q->selection.rule == TT_STEPS_LIST;
    q->from_totals = q->flags & TT_QUERY_TOTALS && q->trace->totals && goes_by_totals(q, is_thinned);
    if (q->from_totals || !is_thinned)
        return TT_OK;
    if (q->flags & TT_QUERY_ANY_EVENT && !is_list) {
        tt_note(&q->notes, "to stay within its size the log has kept only some events, and this is of those");
        return TT_OK;
    }
    q->flags |= q->flags & TT_QUERY_TOTALS && !(q->flags & TT_QUERY_EVERY_STEP) ? TT_QUERY_MAY_SKIP : 0;
    return tt_explain_detail(q->trace, q->selection.list.at,
                             is_list && !q->selection.given.step_marker ? q->selection.list.len : 0, &q->notes, err);
}

tt_status tt_query_open(tt_query *q, tt_trace *trace, const tt_select *select, unsigned flags, tt_error *err)
{
    *q = (tt_query){
        .trace = trace, .flags = flags, .kinds = trace->kinds, .outside_from = INT64_MIN, .last_time = INT64_MIN};
    if (trace->merged && !(flags & TT_QUERY_MERGED))
        return tt_fail(err, TT_BAD_ARGUMENT, "the trace was merged from the partial results of another question");
    tt_selection *selection = &q->selection;
    TT_TRY(tt_selection_parse(selection, select, trace->first_time, err));
    const tt_select *given = &selection->given;
    if (selection->rule == TT_STEPS_DEFAULT &&
        (flags & TT_QUERY_STEADY || (flags & TT_QUERY_STEADY_IF_RECORDED && tt_has_recorded_steps(trace))))
        selection->rule = TT_STEPS_STEADY;
    if (selection->rule == TT_STEPS_DEFAULT)
        selection->rule = flags & TT_QUERY_SOURCE_STEPS && trace->profile.salus_steps && !given->step_marker
                              ? TT_STEPS_SALUS
                              : TT_STEPS_ALL;
    if (flags & TT_QUERY_NO_OPS && (given->op.count || given->kernel.count || given->drop.count))
        tt_note(&q->notes, "--op, --kernel and --drop choose among ops, and do not change this table");
    TT_TRY(choose_totals_or_events(q, err));
    const tt_wanted_steps *listed = selection->rule == TT_STEPS_LIST ? &q->listed : NULL;
    TT_NEED(!listed || plan_reading(q), err);
    TT_NEED(tt_step_table_init(&q->steps, &trace->names, listed), err);
    q->steps.thinned =
        !q->from_totals && !(flags & TT_QUERY_ANY_EVENT && !listed) && !given->step_marker && tt_is_thinned(trace)
            ? trace
            : NULL;
    q->sessions_kept = malloc(q->steps.sessions.len + 1);
    q->site_verdicts = calloc(trace->names.sites.items.len, 1);
    TT_NEED(q->sessions_kept && q->site_verdicts, err);
    for (size_t i = 0; i < q->steps.sessions.len; i++)
        q->sessions_kept[i] =
            !given->sess.count || tt_globs_match(given->sess, tt_trace_string(trace, q->steps.sessions.at[i].name));
    if (!given->step_marker || trace->merged)
        return TT_OK;
    TT_TRY(tt_find_cuts(q, err));
    q->kinds =
        (q->kinds | TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END)) & ~TT_KIND_BIT(TT_EV_ITER_CHUNK);
    tt_step_table_free(&q->steps);
    TT_NEED(tt_step_table_init(&q->steps, &trace->names, listed), err);
    return TT_OK;
}

tt_status tt_query_open_window(tt_query *q, tt_trace *trace, tt_window window, tt_error *err)
{
    TT_TRY(tt_query_open(q, trace, &(tt_select){.size = sizeof(tt_select), .steps = "all"}, 0, err));
    q->steps.thinned = NULL;
    q->is_window = true;
    q->window_source = window.source;
    q->selection.from = window.from;
    q->selection.to = window.to - (window.to < INT64_MAX);
    q->to_read.since = window.from > INT64_MIN ? &q->selection.from : NULL;
    return TT_OK;
}

void tt_query_close(tt_query *q)
{
    if (q->totals)
        q->trace->totals->release(q->totals);
    tt_model_close(q->model);
    tt_step_table_free(&q->steps);
    tt_notes_free(&q->notes);
    free(q->selection.list.at);
    free(q->cuts.at);
    free(q->sessions_kept);
    free(q->site_verdicts);
    free(q->op.at);
}

static tt_status scan(tt_query *q, size_t first, size_t count, bool in_turn, tt_error *err)
{
    tt_model_close(q->model);
    q->model = NULL;
    q->next = q->batch.count = 0;
    const tt_wanted_steps *wanted = &q->to_read;
    if (q->is_window) {
        first = q->window_source;
        count = 1;
        in_turn = false;
    }
    tt_stream *stream;
    TT_TRY(in_turn ? tt_trace_stream_in_turn(q->trace, wanted, &stream, err)
                   : tt_trace_stream(q->trace, first, count, wanted, &stream, err));
    if (q->cuts.len)
        TT_TRY(tt_recut(q, first, count, &stream, err));
    TT_TRY(tt_model_open(q->trace, stream, in_turn ? 1 : count, &q->steps,
                         q->cuts.len || !tt_trace_has(q->trace, TT_EV_CALL), &q->model, err));
    if (wanted->unwanted.kinds & TT_KIND_BIT(TT_EV_END))
        tt_model_ignore_spans(q->model);
    return TT_OK;
}

tt_status tt_query_scan(tt_query *q, size_t first, size_t count, tt_error *err)
{
    return scan(q, first, count, false, err);
}

tt_status tt_query_scan_sessions(tt_query *q, tt_error *err)
{
    return scan(q, 0, q->trace->sources.len, !q->steps.sessions_span_sources && !q->cuts.len, err);
}

tt_status tt_query_begin(tt_query *q, tt_trace *trace, const tt_select *select, unsigned flags,
                         const tt_observer *survey, tt_error *err)
{
    TT_TRY(tt_query_open(q, trace, select, flags, err));
    TT_TRY(tt_query_choose_steps(q, survey, err));
    return tt_query_scan(q, 0, trace->sources.len, err);
}

tt_status tt_query_fetch(tt_query *q, tt_error *err)
{
    q->next = 0;
    TT_NEED(!q->op.failed, err);
    TT_TRY(tt_model_next(q->model, &q->batch, err));
    if (q->batch.count || q->to_read.count || q->is_window)
        return TT_OK;
    uint64_t unfinished, stray;
    tt_model_loose_ends(q->model, &unfinished, &stray);
    if (unfinished)
        tt_note(&q->trace->notes, "%" PRIu64 " span%s had not ended when the trace did", unfinished,
                tt_plural(unfinished));
    if (stray)
        tt_note(&q->trace->notes, "skipped %" PRIu64 " end%s of a span whose beginning is not in the trace", stray,
                tt_plural(stray));
    return TT_OK;
}

static tt_status run(tt_query *q, tt_observer observer, tt_error *err)
{
    for (;;) {
        TT_TRY(tt_query_fetch(q, err));
        if (!q->batch.count)
            break;
        TT_TRY(observer.see(observer.context, q, q->batch, err));
    }
    tt_model_close(q->model);
    q->model = NULL;
    return TT_OK;
}

tt_status tt_query_run(tt_query *q, tt_observer observer, tt_error *err)
{
    TT_TRY(tt_query_scan_sessions(q, err));
    return run(q, observer, err);
}

tt_status tt_query_run_in_order(tt_query *q, tt_observer observer, tt_error *err)
{
    TT_TRY(tt_query_scan(q, 0, q->trace->sources.len, err));
    return run(q, observer, err);
}

tt_status tt_query_table(tt_query *q, tt_status so_far, const tt_column *columns, size_t width, tt_row_source source,
                         tt_table **out, tt_error *err)
{
    if (so_far != TT_OK) {
        source.release(source.state);
        return so_far;
    }
    tt_trace *trace = q->trace;
    tt_table_env env = {trace->pool, &trace->budget, trace->first_time, trace->profile.nanoseconds ? 9 : 6};
    TT_TRY(tt_table_new(env, columns, width, source, out, err));
    (*out)->notes = q->notes;
    q->notes = (tt_notes){0};
    return TT_OK;
}

void tt_query_explain_empty(const tt_query *q, tt_table *table, const char *things)
{
    if (table->total || table->rows)
        return;
    if (q->passed_over || q->to_read.count)
        tt_note(&table->notes, "no rows: the selected steps and filters leave no %s; 'tracetool steps' lists the steps",
                things);
    else
        tt_note(&table->notes, "no rows: the trace has no %s", things);
}

void tt_put_op(tt_table *table, tt_query *q, uint32_t site_id, unsigned kind, tt_identity identity)
{
    const tt_site *site = tt_names_site(&q->trace->names, site_id);
    tt_str kernel = tt_trace_string(q->trace, tt_kernel_of(site, kind));
    tt_buf *name = &q->op;
    name->len = 0;
    tt_identity_text(name, q->trace, site->name, identity);
    size_t op_len = name->len;
    tt_buf_byte(name, '[');
    tt_buf_str(name, kernel);
    tt_buf_byte(name, ']');
    table->next->text.failed |= name->failed;
    tt_put_text(table, tt_buf_view(name));
    tt_put_text(table, (tt_str){tt_buf_view(name).at, op_len});
    tt_put_text(table, kernel);
}
