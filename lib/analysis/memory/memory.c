/* The one pass behind every table of `memory`. */
#include "analysis/memory/answer.h"

enum { FETCH_AHEAD = 16, CACHED_BLOCKS = 1 << 14 };

tt_status tt_need_allocations(const tt_trace *trace, tt_error *err)
{
    if (tt_trace_has(trace, TT_EV_ALLOC) || tt_trace_has(trace, TT_EV_SEGMENT_ALLOC))
        return TT_OK;
    return tt_fail(err, TT_NOT_RECORDED, "%s: the trace has no allocations; %s", trace->sources.at[0]->path,
                   tt_trace_has(trace, TT_EV_ITER_CHUNK) ? "'tracetool memmap --summary' adds up its maps"
                   : tt_source_is(trace->sources.at[0], "tf-timeline")
                       ? "a timeline has them with generate_chrome_trace_format(show_memory=True)"
                       : "torch.profiler records them with profile_memory=True, 'tracetool record' records PyTorch's, "
                         "and with --malloc any program's");
}

static void born(void *context, uint32_t index, bool is_earlier)
{
    tt_memory_answer *a = context;
    const tt_origin_of_block *block = tt_owners_born(&a->owners, index, is_earlier);
    if (block && a->view->born)
        a->view->born(a, block);
}

static void died(void *context, uint32_t index)
{
    tt_memory_answer *a = context;
    const tt_origin_of_block *block = tt_owners_died(&a->owners, index);
    if (block && a->view->died)
        a->view->died(a, block);
}

static bool see_summit(tt_memory_answer *a, const tt_event *event)
{
    uint32_t index = a->replay.account;
    if (index == TT_NONE || event->time < a->query.selection.from || event->time > a->query.selection.to ||
        event->has & TT_IS_RESTATED)
        return true;
    if (!TT_EXTEND(*a->summits, (size_t)index + 1))
        return false;
    const tt_account *account = tt_memory_account(a, index);
    tt_summit *summit = &a->summits->at[index];
    int64_t level = tt_account_level(account, TT_Q_ALLOCATED_BYTES);
    if (!summit->account)
        summit->account = tt_hash(tt_account_device(&a->replay.accounts, account)) +
                          3 * tt_hash(tt_account_sess(&a->replay.accounts, account));
    if (level > summit->bytes)
        *summit = (tt_summit){summit->account, level, event->time};
    return true;
}

static bool see_batch(tt_memory_answer *a, tt_batch batch)
{
    const tt_memory_view *view = a->view;
    uint64_t replayed = TT_REPLAY_KINDS | view->kinds;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        if (a->replay.blocks.by_address.len > CACHED_BLOCKS && i + FETCH_AHEAD < batch.count)
            tt_replay_expect(&a->replay, event + FETCH_AHEAD);
        if (view->needs_owners)
            tt_owners_see(&a->owners, event, &batch.contexts[i]);
        if (!(replayed >> event->kind & 1))
            continue;
        if (!tt_replay_see(&a->replay, event, &batch.contexts[i]) || a->owners.failed)
            return false;
        if (TT_UNLIKELY(a->summits) && event->kind == TT_EV_ALLOC && !see_summit(a, event))
            return false;
        if (view->kinds >> event->kind & 1)
            view->see(a, event, &batch.contexts[i]);
    }
    a->now = batch.events[batch.count - 1].time;
    return !a->owners.failed;
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    tt_memory_answer *a = state;
    while (!tt_table_full(table)) {
        TT_NEED(!a->failed && !a->rows.failed, err);
        if (a->next < a->rows.len) {
            a->view->put(a, table, a->rows.at + a->next);
            tt_row_end(table);
            a->next += a->view->row_size;
            continue;
        }
        a->next = a->rows.len = 0;
        if (a->is_finished)
            break;
        TT_TRY(tt_query_fetch(&a->query, err));
        if (a->query.batch.count) {
            TT_NEED(see_batch(a, a->query.batch), err);
            continue;
        }
        a->is_finished = true;
        if (a->view->finish)
            a->view->finish(a, &table->notes);
        tt_replay_add_notes(&a->replay, &table->notes);
        a->query.passed_over += a->replay.accounts.all.len && a->view != &tt_oom_view;
        if (!a->rows.len && a->view->things)
            tt_query_explain_empty(&a->query, table, a->view->things);
    }
    return TT_OK;
}

/* Most of a recorded log is ops and their tensors, which only the owners of blocks depend on. */
static tt_unwanted unwanted_by(const tt_memory_answer *a)
{
    uint64_t wanted = TT_REPLAY_KINDS | a->view->kinds;
    if (a->query.cuts.len)
        return (tt_unwanted){0};
    if (a->view->needs_owners)
        return (tt_unwanted){TT_KIND_BIT(TT_EV_OUTPUT) | TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_EV_LINE), 0};
    return (tt_unwanted){~wanted, TT_KNOWN_KINDS & ~wanted};
}

static tt_status open_query(tt_memory_answer *a, tt_trace *trace, const tt_select *select, const tt_memory_opts *opts,
                            tt_error *err)
{
    static const tt_memory_view *const views[] = {&tt_timeline_view, &tt_stats_view, &tt_by_step_view,
                                                  &tt_peak_view,     &tt_leaks_view, &tt_oom_view};
    TT_TRY(tt_take_options(&a->opts, sizeof a->opts, opts, err));
    if ((unsigned)a->opts.table >= TT_COUNT(views) || (unsigned)a->opts.by > TT_HOLDERS_BY_LINE)
        return tt_fail(err, TT_BAD_ARGUMENT, "`table` or `by` has no such value");
    const tt_memory_view *view = a->view = a->view ? a->view : views[a->opts.table];
    if (view != &tt_oom_view || !tt_trace_has(trace, TT_EV_REQUEST_FAILED))
        TT_TRY(tt_need_allocations(trace, err));
    unsigned flags =
        view == &tt_by_step_view && tt_trace_has(trace, TT_EV_ITER_START) ? TT_QUERY_TOTALS | TT_QUERY_EVERY_STEP : 0;
    flags |= view == &tt_peak_view || view == &tt_oom_view ? TT_QUERY_ANY_EVENT : 0;
    TT_TRY(tt_query_open(&a->query, trace, select, flags | TT_QUERY_NO_OPS | TT_QUERY_ROUGH_SURVEY, err));
    return tt_query_choose_steps(&a->query, NULL, err);
}

static tt_status prepare(tt_memory_answer *a, tt_error *err)
{
    tt_query *q = &a->query;
    const tt_trace *trace = q->trace;
    const tt_memory_view *view = a->view;
    TT_NEED(tt_replay_init(&a->replay, q, a->opts.per_sess || !view->adds_sessions), err);
    TT_NEED(!view->needs_owners || tt_owners_init(&a->owners, &a->replay), err);
    TT_NEED(a->state = calloc(1, view->state_size + 1), err);
    a->replay.watcher =
        (tt_replay_watcher){a, view->needs_owners ? born : NULL, view->needs_owners ? died : NULL, view->changed, NULL};
    a->replay.accounts.are_plain = !tt_trace_has(trace, TT_EV_SEGMENT_ALLOC) && !tt_trace_has(trace, TT_EV_REUSABLE);
    a->replay.accounts.moved = view->moved;
    a->replay.accounts.context = a;
    memcpy(a->columns, view->columns, (a->width = view->width) * sizeof *a->columns);
    if (view->begin)
        TT_TRY(view->begin(a, err));
    q->to_read.unwanted = unwanted_by(a);
    return tt_query_scan(q, 0, trace->sources.len, err);
}

static void release(void *state)
{
    tt_memory_answer *a = state;
    if (a->state && a->view->release)
        a->view->release(a->state);
    free(a->state);
    free(a->rows.at);
    tt_owners_free(&a->owners);
    tt_replay_free(&a->replay);
    tt_query_close(&a->query);
    free(a);
}

static tt_status make_table(tt_memory_answer *a, tt_status status, tt_table **out, tt_error *err)
{
    if (status == TT_OK && a->query.totals) {
        status = a->query.trace->totals->memory(&a->query, a->view->columns, a->view->width, out, err);
        release(a);
        return status;
    }
    status = status == TT_OK ? prepare(a, err) : status;
    return tt_query_table(&a->query, status, a->columns, a->width, (tt_row_source){fill, release, a}, out, err);
}

tt_status tt_memory_in_window(tt_trace *trace, tt_window window, tt_summits *summits, tt_table **out, tt_error *err)
{
    tt_memory_answer *a = calloc(1, sizeof *a);
    TT_NEED(a, err);
    a->view = &tt_by_step_view;
    a->summits = summits;
    return make_table(a, tt_query_open_window(&a->query, trace, window, err), out, err);
}

tt_status tt_memory_watch(tt_trace *trace, const tt_select *select, const tt_memory_opts *opts,
                          const tt_memory_view *view, tt_table **out, tt_error *err)
{
    *out = NULL;
    tt_memory_answer *a = calloc(1, sizeof *a);
    TT_NEED(a, err);
    a->view = view;
    return make_table(a, open_query(a, trace, select, opts, err), out, err);
}

tt_status tt_memory(tt_trace *trace, const tt_select *select, const tt_memory_opts *opts, tt_table **out, tt_error *err)
{
    return tt_memory_watch(trace, select, opts, NULL, out, err);
}
