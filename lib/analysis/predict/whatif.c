/* The tables of `whatif`. */
#include <tracetool/whatif.h>

#include "analysis/memory/answer.h"
#include "analysis/predict/advice.h"
#include "core/attribute.h"
#include "util/arrays.h"

enum { MOST_SETTINGS = 64, FIRST_OF_FAILURE = 10, FAILURE_COLUMNS = 6 };

static const tt_column setting_columns[] = {
    TT_TEXT_COLUMN("setting"),
    TT_BYTES_COLUMN("peak_allocated"),
    TT_BYTES_COLUMN("peak_reserved"),
    TT_INT_COLUMN("segments"),
    TT_INT_COLUMN("oom"),
    TT_INT_COLUMN("device_allocs"),
    TT_INT_COLUMN("retries"),
    {"estimate", TT_TYPE_INT, TT_HINT_REDUNDANT},
    {"best", TT_TYPE_INT, TT_HINT_REDUNDANT},
    {"capacity", TT_TYPE_INT, TT_HINT_REDUNDANT},
    TT_BYTES_COLUMN("request"),
    TT_INT_COLUMN("step"),
    TT_TEXT_COLUMN("op"),
    TT_TEXT_COLUMN("file"),
    TT_INT_COLUMN("line"),
    TT_TEXT_COLUMN("function"),
    TT_TEXT_COLUMN("sess"),
    TT_TEXT_COLUMN("device"),
};

static const tt_column segment_columns[] = {
    TT_TEXT_COLUMN("setting"),   TT_TIME_COLUMN("timestamp"), TT_TEXT_COLUMN("event"),  TT_BYTES_COLUMN("size"),
    TT_BYTES_COLUMN("reserved"), TT_TEXT_COLUMN("sess"),      TT_TEXT_COLUMN("device"),
};

typedef struct {
    const tt_trial *trial;
    uint32_t allocator;
    uint32_t step; /* Of its failure, or TT_NONE. */
    tt_owner_key asker;
} row;

typedef struct {
    tt_query query;
    tt_whatif_opts opts;
    tt_trials trials;
    tt_owners owners;
    TT_VEC(row) rows;
    tt_column columns[TT_COUNT(setting_columns)];
    size_t best, next, next_call;
    uint64_t marks, next_mark;
    tt_buf text;
} whatif;

static bool add_setting(tt_trials *t, tt_conf conf)
{
    for (size_t i = t->own_settings_change; i < t->settings.len; i++)
        if (strcmp(tt_conf_words(&t->settings.at[i]).text, tt_conf_words(&conf).text) == 0)
            return true;
    return TT_PUSH(t->settings, conf);
}

static tt_conf find_own_setting(whatif *w)
{
    const tt_trace *trace = w->query.trace;
    tt_conf own = {0}, later;
    bool is_stated = false;
    for (size_t i = 0; i < trace->sources.len && strcmp(tt_conf_words(&own).text, "default") == 0; i++) {
        own = tt_conf_of_source(trace->sources.at[i], &w->query.notes);
        is_stated |= tt_source_meta(trace->sources.at[i], TT_STR("allocator_settings")).len > 0;
    }
    for (uint32_t site = 0; site < trace->names.sites.items.len; site++) {
        w->trials.own_settings_change |= tt_conf_of_mark(&trace->names, site, &later);
        /* A snapshot has only the last text that the program gave, and this setting outlasts the text that has it. */
        if (!is_stated && !own.is_expandable)
            own.is_expandable =
                tt_str_equal(tt_attribute_json(&trace->names, site, TT_STR("expandable")), TT_STR("true"));
    }
    return own;
}

static tt_conf with_divisions(int32_t count)
{
    tt_conf conf = {0};
    for (size_t i = 0; i < TT_SIZE_CLASSES; i++)
        conf.divisions[i] = count;
    return conf;
}

static tt_status choose_settings(whatif *w, tt_error *err)
{
    const tt_conf usual[] = {
        {0},
        {.is_expandable = true},
        {.max_split_mb = 64},
        {.max_split_mb = 128},
        {.max_split_mb = 512},
        with_divisions(4),
        with_divisions(16),
    };
    static const tt_conf with_capacity[] = {{.gc_threshold = 0.6}, {.gc_threshold = 0.8}};
    tt_trials *t = &w->trials;
    tt_globs given = w->opts.settings;
    if (given.count > MOST_SETTINGS)
        return tt_fail(err, TT_BAD_ARGUMENT, "at most %d settings can be tried at once", MOST_SETTINGS);
    tt_conf conf = find_own_setting(w);
    TT_NEED(add_setting(t, conf), err);
    for (size_t i = 0; i < given.count; i++) {
        TT_TRY(tt_conf_parse(given.at[i], &conf, err));
        TT_NEED(add_setting(t, conf), err);
    }
    bool takes_usual = !given.count && !w->opts.segments;
    for (size_t i = 0; takes_usual && i < TT_COUNT(usual); i++)
        TT_NEED(add_setting(t, usual[i]), err);
    t->always = t->settings.len;
    for (size_t i = 0; takes_usual && i < TT_COUNT(with_capacity); i++)
        TT_NEED(add_setting(t, with_capacity[i]), err);
    return TT_OK;
}

static uint64_t mark_after(const whatif *w, uint64_t mark)
{
    uint64_t next = UINT64_MAX;
    for (const row *r = w->rows.at; r < TT_END(w->rows); r++)
        if (r->trial->failure.mark > mark)
            next = TT_MIN(next, r->trial->failure.mark);
    return next;
}

static tt_status see_askers(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    (void)q;
    whatif *w = context;
    for (size_t i = 0; i < batch.count && w->next_mark < UINT64_MAX; i++) {
        const tt_event *event = &batch.events[i];
        tt_owners_see(&w->owners, event, &batch.contexts[i]);
        TT_NEED(!w->owners.failed, err);
        if (event->kind != TT_EV_ALLOC && event->kind != TT_EV_REQUEST_FAILED)
            continue;
        tt_owner_key asker = tt_owners_key(&w->owners, event);
        if (++w->marks != w->next_mark)
            continue;
        for (row *r = w->rows.at; r < TT_END(w->rows); r++)
            if (r->trial->failure.mark == w->marks)
                *r = (row){r->trial, r->allocator, batch.contexts[i].step, asker};
        w->next_mark = mark_after(w, w->marks);
    }
    return TT_OK;
}

/* Following ops costs more than all the models do, so it takes a pass of its own, and only after a failure. */
static tt_status find_askers(whatif *w, tt_error *err)
{
    TT_NEED(tt_owners_init(&w->owners, &w->trials.replay), err);
    tt_needs needs = {
        .unwanted.kinds = TT_TENSOR_KINDS | TT_KIND_BIT(TT_EV_WEIGHT), .time_order = true, .phases = true};
    w->next_mark = mark_after(w, 0);
    return w->next_mark == UINT64_MAX
               ? TT_OK
               : tt_pass_run(&(tt_observer){.update = see_askers, .state = w, .query = &w->query, .needs = needs}, 1,
                             err);
}

static int in_order(const void *a, const void *b, void *context)
{
    const row *x = a, *y = b;
    const tt_replay *replay = context;
    const tt_allocator *p = &replay->allocators.all.at[x->allocator], *q = &replay->allocators.all.at[y->allocator];
    int order = p->session == TT_NONE || q->session == TT_NONE
                    ? TT_ORDER(p->session, q->session)
                    : tt_account_order(&replay->accounts, p->account, q->account);
    if (!order)
        order = TT_ORDER(x->allocator, y->allocator);
    return order ? order : TT_ORDER(x->trial, y->trial);
}

static tt_status begin(void *state, tt_question *question, tt_error *err)
{
    whatif *w = state;
    const tt_trace *trace = question->trace;
    TT_TRY(tt_take_options(&w->opts, sizeof w->opts, question->opts, err));
    TT_TRY(tt_question_open(question, TT_QUERY_NO_OPS | TT_QUERY_ROUGH_SURVEY, err));
    tt_trials *t = &w->trials;
    *t = (tt_trials){.query = &w->query,
                     .capacity = (int64_t)TT_MIN(w->opts.capacity, TT_MOST_BYTES),
                     .lists_calls = w->opts.segments};
    TT_TRY(choose_settings(w, err));
    TT_TRY(tt_need_allocations(trace, err));
    TT_TRY(tt_query_choose_steps(&w->query, NULL, err));
    TT_TRY(tt_trials_run(t, err));
    bool any_failed = false;
    for (uint32_t i = 0; i < t->devices.len; i++)
        for (const tt_trial *trial = t->devices.at[i]->trials.at; trial < TT_END(t->devices.at[i]->trials); trial++) {
            any_failed |= trial->has_failed;
            if (t->replay.allocators.all.at[i].session != TT_NONE)
                TT_NEED(TT_PUSH(w->rows, (row){trial, i, TT_NONE, {0}}), err);
        }
    TT_SORT_WITH(w->rows, in_order, &t->replay);
    memcpy(w->columns, setting_columns, sizeof w->columns);
    for (size_t i = 0; i < FAILURE_COLUMNS && !any_failed; i++)
        w->columns[FIRST_OF_FAILURE + i].hint = TT_HINT_REDUNDANT;
    w->query.passed_over = !w->rows.len;
    question->columns = w->opts.segments ? segment_columns : w->columns;
    question->width = w->opts.segments ? TT_COUNT(segment_columns) : TT_COUNT(setting_columns);
    if (w->opts.segments)
        return TT_OK;
    TT_TRY(find_askers(w, err));
    tt_replay_add_notes(&t->replay, &w->query.notes);
    tt_advise(t, w->best = tt_best_setting(t), &w->query.notes);
    return TT_OK;
}

static void put_setting(whatif *w, tt_table *table, const tt_trial *t)
{
    w->text.len = 0;
    tt_buf_printf(&w->text, "%s%s%s", tt_conf_words(&w->trials.settings.at[t->setting]).text,
                  w->trials.own_settings_change && !t->setting ? " (then changed)" : "",
                  t->is_afresh && !t->setting ? " (afresh)" : "");
    tt_put_text(table, tt_buf_view(&w->text));
}

static void put_outcome(whatif *w, tt_table *table, const row *r)
{
    const tt_trial *t = r->trial;
    const int64_t figures[] = {t->peak_allocated,
                               t->peak_reserved,
                               t->peak_segments,
                               t->has_failed,
                               (int64_t)t->cache.device_allocs,
                               (int64_t)t->cache.retries,
                               !w->trials.replay.allocators.all.at[r->allocator].is_cached,
                               t->setting == w->best};
    for (size_t i = 0; i < TT_COUNT(figures); i++)
        tt_put_int(table, figures[i]);
    int64_t capacity = t->cache.limit ? TT_MIN(t->cache.limit, t->cache.capacity) : t->cache.capacity;
    tt_put_int_if(table, capacity, capacity);
    tt_put_int_if(table, t->failure.mark, t->failure.size);
    if (r->step != TT_NONE) {
        tt_put_step(table, &w->query, r->step);
        tt_put_text(table, tt_locations_text(&w->owners.places, r->asker.op));
        tt_put_location(table, &w->owners.places, r->asker.place, w->query.display.short_names);
        return;
    }
    tt_put_int_if(table, false, 0);
    tt_put_text(table, t->has_failed ? TT_STR("(before the trace)") : TT_STR(""));
    tt_put_text(table, TT_STR(""));
    tt_put_int_if(table, false, 0);
    tt_put_text(table, TT_STR(""));
}

static void put_call(tt_table *table, const tt_device_call *call)
{
    static const char *const events[2][2] = {{"segment_free", "segment_alloc"}, {"segment_unmap", "segment_map"}};
    tt_put_int(table, call->time);
    tt_put_text(table, tt_cstr(events[call->is_expandable][call->bytes > 0]));
    tt_put_int(table, llabs(call->bytes));
    tt_put_int(table, call->reserved);
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    whatif *w = state;
    const tt_accounts *accounts = &w->trials.replay.accounts;
    while (w->next < w->rows.len && !tt_table_full(table)) {
        const row *r = &w->rows.at[w->next];
        if (w->opts.segments && w->next_call == r->trial->cache.calls.len) {
            w->next++;
            w->next_call = 0;
            continue;
        }
        put_setting(w, table, r->trial);
        if (w->opts.segments)
            put_call(table, &r->trial->cache.calls.at[w->next_call++]);
        else
            put_outcome(w, table, &w->rows.at[w->next++]);
        const tt_account *account = &accounts->all.at[w->trials.replay.allocators.all.at[r->allocator].account];
        /* An executor's sessions share their allocator. */
        const tt_source *source = w->query.trace->sources.at[w->trials.replay.allocators.all.at[r->allocator].process];
        tt_put_text(table, source->traits.is_process ? tt_account_sess(accounts, account) : TT_STR(""));
        tt_put_text(table, tt_account_device(accounts, account));
        tt_row_end(table);
    }
    TT_NEED(!w->text.failed, err);
    tt_query_explain_empty(&w->query, table, w->rows.len ? "request that takes a new segment" : "allocator");
    return TT_OK;
}

static void release(void *state)
{
    whatif *w = state;
    tt_owners_free(&w->owners);
    tt_trials_free(&w->trials);
    free(w->rows.at);
    free(w->text.at);
}

const tt_analysis tt_whatif_analysis = {
    .size = sizeof(whatif),
    .begin = begin,
    .fill = fill,
    .release = release,
};

tt_status tt_whatif(tt_trace *trace, const tt_select *select, const tt_whatif_opts *opts, tt_table **out, tt_error *err)
{
    return tt_ask(trace, select, (tt_question){.analysis = &tt_whatif_analysis, .opts = opts}, out, err);
}
