/* One range may hold ops of several causes, so stacks are first gathered without them, and then put under each. */
#include "views/plot/stacks.h"

#include "analysis/time/account.h"
#include "core/attribute.h"
#include "util/arrays.h"
#include "util/sums.h"
#include "util/text.h"
#include "views/plot/work.h"

typedef struct {
    uint32_t stack, track;
    int64_t inner;
    uint8_t cause;
    bool is_open, is_kept, in_op;
} span;

typedef struct {
    TT_VEC(uint32_t) open; /* Slots. */
    int64_t since;         /* Its latest edge. */
} thread;

/* A time in which a thread was in a range, a module or a function, but in no op. */
typedef struct {
    int64_t start, end;
    uint32_t stack;
} lull;

typedef struct {
    TT_VEC(lull) lulls;
    size_t first; /* Those before it are past. */
} session;

typedef struct {
    uint32_t stack, session;
    uint8_t cause;
    bool is_gap;
    int64_t time;
} weight;

typedef struct {
    tt_folded *out;
    tt_folded plain; /* Without sessions and causes. */
    tt_query query;
    tt_time_account account;
    bool names_gaps_by_stack; /* There are no samples to name them. */
    thread *threads;          /* By track. */
    session *sessions;
    TT_VEC(span) spans; /* By slot. */
    tt_work_follower work;
    TT_VEC(weight) weights;
    tt_map weight_at;
    TT_VEC(uint32_t) path;
} gatherer;

static bool add_weight(gatherer *g, weight it)
{
    uint64_t key = (uint64_t)it.session << 32 | it.stack;
    int64_t time = it.time;
    it.time = 0;
    uint32_t at = TT_FIND_OR_PUSH(g->weight_at, key, 2u * it.cause + it.is_gap, g->weights, it);
    if (at != TT_NONE)
        g->weights.at[at].time = tt_plus(g->weights.at[at].time, time);
    return at != TT_NONE;
}

/* Leaves `*stack` as it is if the name is empty. */
static bool push(tt_folded *tree, uint32_t *stack, tt_str name, unsigned kind)
{
    if (!name.len)
        return true;
    *stack = tt_folded_push(tree, *stack, name);
    if (*stack != TT_NONE)
        tree->stacks.at[*stack].kind = (uint8_t)kind;
    return *stack != TT_NONE;
}

static bool add_gap(gatherer *g, uint32_t sess, tt_part part, int64_t time)
{
    uint32_t stack = TT_NONE;
    if (part.library.len)
        tt_cut_suffix(&part.line, " in <module>");
    return time <= 0 ||
           (push(&g->plain, &stack, part.what, TT_EV_SCOPE) && push(&g->plain, &stack, part.line, TT_EV_FRAME) &&
            push(&g->plain, &stack, part.library, TT_EV_FRAME) &&
            add_weight(g, (weight){stack, sess, part.cause, true, time}));
}

static bool see_stretch(void *context, uint32_t step, tt_part part, int64_t start, int64_t time)
{
    gatherer *g = context;
    if (part.in_op)
        return true;
    uint32_t index = tt_query_step(&g->query, step)->session;
    session *s = &g->sessions[index];
    int64_t end = start + time;
    while (s->first < s->lulls.len && s->lulls.at[s->first].end <= start)
        s->first++;
    for (size_t i = s->first; i < s->lulls.len && s->lulls.at[i].start < end; i++) {
        const lull *it = &s->lulls.at[i];
        int64_t shared = TT_MIN(it->end, end) - TT_MAX(it->start, start);
        if (!add_weight(g, (weight){it->stack, index, part.cause, true, shared}))
            return false;
        time -= shared;
    }
    if (s->first > s->lulls.len / 2) {
        s->lulls.len -= s->first;
        memmove(s->lulls.at, s->lulls.at + s->first, s->lulls.len * sizeof *s->lulls.at);
        s->first = 0;
    }
    return add_gap(g, index, part, time);
}

static span *innermost(const gatherer *g, const thread *t)
{
    return t->open.len ? &g->spans.at[TT_END(t->open)[-1]] : NULL;
}

static bool pass_edge(gatherer *g, uint32_t track, int64_t time)
{
    thread *t = &g->threads[track];
    const span *top = innermost(g, t);
    session *s = &g->sessions[g->query.steps.session_of_track[track]];
    int64_t start = s->lulls.len ? TT_MAX(t->since, TT_END(s->lulls)[-1].end) : t->since;
    t->since = time;
    return !g->names_gaps_by_stack || !top || top->in_op || start >= time ||
           TT_PUSH(s->lulls, (lull){start, time, top->stack});
}

static void close_span(gatherer *g, uint32_t slot)
{
    span *it = &g->spans.at[slot];
    thread *t = &g->threads[it->track];
    for (size_t i = t->open.len; it->is_open && i--;)
        if (t->open.at[i] == slot) {
            memmove(t->open.at + i, t->open.at + i + 1, (--t->open.len - i) * sizeof *t->open.at);
            break;
        }
    it->is_open = false;
}

static bool take_work(void *context, const tt_finished_work *work)
{
    gatherer *g = context;
    weight it = {work->origin.place, g->query.steps.session_of_track[work->track], work->origin.cause, false,
                 work->end - work->start};
    return push(&g->plain, &it.stack, tt_site_name(&g->query.trace->names, work->site), work->kind) &&
           add_weight(g, it);
}

static bool begin_span(gatherer *g, const tt_event *event, const tt_context *context)
{
    close_span(g, context->slot); /* The slot's last span, if its end was lost. */
    span it = {.stack = TT_NONE,
               .track = event->track,
               .cause = TT_CAUSE_OTHER_OPS,
               .is_open = true,
               .is_kept = tt_is_real(event, context) && tt_keeps_event(&g->query, event, context),
               .in_op = event->kind == TT_EV_OP};
    thread *t = &g->threads[event->track];
    const span *outer = innermost(g, t);
    if (outer) {
        it.stack = outer->stack;
        it.in_op |= outer->in_op;
    }
    if (context->cause)
        it.cause = context->cause;
    else if (outer && outer->in_op)
        it.cause = outer->cause;
    if (!pass_edge(g, event->track, event->time) || !TT_PUSH(t->open, context->slot))
        return false;
    if (event->kind == TT_EV_CALL && context->launch &&
        !tt_follow_launch(&g->work, (tt_work_origin){context->launch, it.stack, it.cause}))
        return false;
    bool ok = push(&g->plain, &it.stack, tt_site_name(&g->query.trace->names, event->site), event->kind);
    g->spans.at[context->slot] = it;
    return ok;
}

static bool end_span(gatherer *g, const tt_event *end, const tt_context *context)
{
    span it = g->spans.at[context->slot];
    if (!it.is_open)
        return true;
    if (!pass_edge(g, it.track, end->time))
        return false;
    close_span(g, context->slot);
    int64_t length = TT_MAX(end->time - context->begin, 0);
    span *outer = innermost(g, &g->threads[it.track]);
    if (outer)
        outer->inner = tt_plus(outer->inner, length);
    bool weighs = it.is_kept && !(end->has & TT_IS_RESTATED) && !g->out->by_device && it.in_op;
    return !weighs || length <= it.inner ||
           add_weight(
               g, (weight){it.stack, g->query.steps.session_of_track[it.track], it.cause, false, length - it.inner});
}

static bool is_in_stacks(unsigned kind)
{
    return tt_begins_span(kind) && kind != TT_EV_DEVICE_NOTE && kind != TT_EV_PROFILER;
}

static tt_status update(void *state, tt_query *query, tt_batch batch, tt_error *err)
{
    (void)query;
    gatherer *g = state;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_context *context = &batch.contexts[i];
        if (!is_in_stacks(context->kind))
            continue;
        if (tt_is_device_work(context->kind)) {
            TT_NEED(!g->out->by_device || tt_follow_work(&g->work, event, context), err);
            continue;
        }
        TT_NEED(TT_EXTEND(g->spans, (size_t)context->slot + 1), err);
        TT_NEED(event->kind == TT_EV_END ? end_span(g, event, context) : begin_span(g, event, context), err);
    }
    TT_NEED(tt_release_work(&g->work, false), err);
    return TT_OK;
}

static bool add_gaps_of_account(gatherer *g)
{
    const tt_time_profile *parts = &g->account.parts;
    for (const tt_profile_row *row = parts->rows.at; row < TT_END(parts->rows); row++) {
        tt_part part = tt_part_of_row(parts, row);
        bool counts = g->out->by_device ? part.cause > TT_CAUSE_UNRECORDED : !part.in_op;
        if (counts && !add_gap(g, row->bucket, part, row->self - row->gpu))
            return false;
    }
    return true;
}

static bool push_under(gatherer *g, uint32_t *stack, tt_str name, unsigned kind, const weight *it)
{
    if (!push(g->out, stack, name, kind))
        return false;
    g->out->stacks.at[*stack].cause = it->cause;
    g->out->stacks.at[*stack].is_gap = it->is_gap;
    return true;
}

static bool place_weight(gatherer *g, const weight *it)
{
    const tt_query *q = &g->query;
    tt_str sess = tt_trace_string(q->trace, q->steps.sessions.at[it->session].name);
    uint32_t stack = TT_NONE;
    if (!push(g->out, &stack, sess.len ? sess : TT_STR("trace"), 0) ||
        !push_under(g, &stack, tt_cstr(tt_cause_names[it->cause]), 0, &(weight){.cause = it->cause}) ||
        (it->is_gap && !push_under(g, &stack, tt_cstr(g->out->by_device ? "(device idle)" : "(between ops)"), 0, it)))
        return false;
    for (uint32_t at = it->stack; at != TT_NONE; at = g->plain.stacks.at[at].outer)
        if (!TT_PUSH(g->path, at))
            return false;
    while (g->path.len) {
        const tt_stack *frame = &g->plain.stacks.at[g->path.at[--g->path.len]];
        if (!push_under(g, &stack, tt_intern_get(&g->plain.names, frame->name), frame->kind, it))
            return false;
    }
    g->out->stacks.at[stack].weight = tt_plus(g->out->stacks.at[stack].weight, it->time);
    return true;
}

/* So that the graph is as wide as the steps, what lies outside them is left out, and with it a loader's workers. */
static void keep_only_steps(tt_query *q)
{
    bool has_steps = false;
    for (uint32_t i = 0; i < q->steps.steps.len; i++)
        has_steps |= tt_query_step(q, i)->numbered && q->sessions_kept[tt_query_step(q, i)->session];
    for (tt_step *step = q->steps.steps.at; has_steps && step < TT_END(q->steps.steps); step++)
        step->selected &= step->numbered;
}

static tt_status gather(gatherer *g, tt_trace *trace, const tt_select *select, tt_error *err)
{
    tt_query *q = &g->query;
    /* A device's pace depends on the steps before those that are chosen. */
    TT_TRY(tt_query_open(q, trace, select, TT_QUERY_SURVEY | (g->out->by_device ? 0 : TT_QUERY_MAY_SKIP), err));
    TT_TRY(tt_query_choose_steps(q, NULL, err));
    keep_only_steps(q);
    g->threads = calloc(trace->names.tracks.len + 1, sizeof *g->threads);
    g->sessions = calloc(q->steps.sessions.len + 1, sizeof *g->sessions);
    TT_NEED(g->threads && g->sessions, err);
    g->work = (tt_work_follower){.query = q, .take = take_work, .context = g};
    g->names_gaps_by_stack = !g->out->by_device && !tt_trace_has(trace, TT_EV_SAMPLE);
    g->account = (tt_time_account){.parts = {.query = q, .per_sess = true}, .is_for_summary = !g->out->by_device};
    if (g->names_gaps_by_stack)
        g->account.watcher = (tt_stretch_watcher){see_stretch, g};
    uint64_t unwanted = TT_TENSOR_KINDS | TT_KIND_BIT(TT_EV_ALLOC) | TT_KIND_BIT(TT_EV_FREE) | TT_KIND_BIT(TT_EV_LINE);
    tt_observer observers[2] = {{update, g, q, {.unwanted.kinds = unwanted, .causes = true}}};
    TT_TRY(tt_time_account_begin(&g->account, &observers[1], err));
    TT_TRY(tt_pass_run(observers, TT_COUNT(observers), err));
    TT_TRY(tt_time_account_finish(&g->account, err));
    TT_NEED(tt_release_work(&g->work, true), err);
    TT_NEED(g->names_gaps_by_stack || add_gaps_of_account(g), err);
    for (const weight *it = g->weights.at; it < TT_END(g->weights); it++)
        TT_NEED(place_weight(g, it), err);
    return TT_OK;
}

tt_status tt_gather_stacks(tt_figure *f, const tt_select *select, tt_folded *out, tt_error *err)
{
    gatherer g = {.out = out};
    tt_status status = gather(&g, f->trace, select, err);
    tt_notes_copy(&f->notes, NULL, &g.query.notes);
    for (size_t i = 0; g.threads && i < f->trace->names.tracks.len; i++)
        free(g.threads[i].open.at);
    for (size_t i = 0; g.sessions && i < g.query.steps.sessions.len; i++)
        free(g.sessions[i].lulls.at);
    tt_time_account_free(&g.account);
    tt_query_close(&g.query);
    tt_folded_free(&g.plain);
    tt_map_free(&g.weight_at);
    tt_work_follower_free(&g.work);
    TT_FREE_EACH(g.threads, g.sessions, g.spans.at, g.weights.at, g.path.at);
    return status;
}
