/* --step-marker: finds where the steps are to be cut, and puts those cuts in place of the source's own. */
#include <stdio.h>

#include "model/pass.h"
#include "model/replays.h"
#include "torch/names.h"
#include "torch/serving.h"
#include "util/arrays.h"

typedef struct {
    int64_t last_time, last_cut, cuts;
    uint32_t track;
    uint32_t inside; /* The slot of the marker that is open, plus one. */
} session_cuts;

typedef enum { AT_NAME, AT_SERVER, AT_REPLAYS } cut_rule;

typedef struct {
    cut_rule rule;
    tt_replays replays;
    session_cuts *sessions;
    uint8_t *is_marker;           /* By site: 0 not yet known, 1 no, 2 yes. */
    TT_VEC(uint32_t) first_phase; /* By site, plus one. An op with phases marks a step when it reaches this one. */
} finder;

static bool names_marker(finder *f, const tt_query *q, uint32_t id)
{
    if (!f->is_marker[id]) {
        const tt_site *site = tt_names_site(&q->trace->names, id);
        const char *glob = q->selection.given.step_marker;
        tt_str name = tt_trace_string(q->trace, site->name);
        f->is_marker[id] =
            1 + ((f->rule == AT_SERVER && tt_served_step_of(name).service) || tt_glob_matches(glob, name) ||
                 (site->type && tt_glob_matches(glob, tt_trace_string(q->trace, site->type))));
    }
    return f->is_marker[id] == 2;
}

/* A mark that a reader turned into an iteration had this name. */
static bool is_profiler_step(const tt_query *q, const tt_event *event)
{
    char name[48];
    snprintf(name, sizeof name, TT_PROFILER_STEP "%lld", (long long)event->step);
    return event->has & TT_HAS_STEP && tt_glob_matches(q->selection.given.step_marker, tt_cstr(name));
}

static bool cut(tt_query *q, session_cuts *session, int64_t time, uint32_t track)
{
    if (session->cuts && time <= session->last_cut)
        return true;
    session->last_cut = time;
    session->track = track;
    return TT_PUSH(q->cuts, (tt_cut){time, session->cuts++, track, false});
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
    finder *f = state;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_context *context = &batch.contexts[i];
        if (!tt_is_real(event, context))
            continue;
        session_cuts *session = &f->sessions[tt_query_step(q, context->step)->session];
        session->last_time = event->time;
        int64_t time = event->time;
        if (f->rule == AT_REPLAYS) {
            TT_NEED(tt_replays_see(&f->replays, &q->trace->names, event, context, (uint32_t)(session - f->sessions)),
                    err);
            continue;
        }
        if (event->kind == TT_EV_END) {
            if (session->inside == context->slot + 1)
                session->inside = 0;
            continue;
        }
        if (event->kind == TT_EV_ITER_START ? !is_profiler_step(q, event)
                                            : (event->kind != TT_EV_PHASE && !tt_begins_span(event->kind)) ||
                                                  event->kind == TT_EV_DEVICE_NOTE || !names_marker(f, q, event->site))
            continue;
        if (event->kind == TT_EV_PHASE) {
            TT_NEED(TT_EXTEND(f->first_phase, (size_t)event->site + 1), err);
            uint32_t *first = &f->first_phase.at[event->site];
            if ((*first = *first ? *first : event->phase + 1u) != event->phase + 1u)
                continue;
        } else if (tt_is_device_work(event->kind)) {
            if (context->launch) /* So that it falls in the step that it starts. */
                time = context->launch_time;
        } else if (event->kind != TT_EV_ITER_START) {
            if (session->inside)
                continue;
            session->inside = context->slot + 1;
        }
        TT_NEED(cut(q, session, time, event->track), err);
    }
    return TT_OK;
}

static int by_time(const void *a, const void *b)
{
    const tt_cut *x = a, *y = b;
    if (x->time != y->time)
        return TT_ORDER(x->time, y->time);
    return x->is_last != y->is_last ? x->is_last - y->is_last : TT_ORDER(x->track, y->track);
}

/* "auto" is a name like any other where something has it. */
static cut_rule rule_of(const tt_query *q)
{
    const tt_names *names = &q->trace->names;
    if (strcmp(q->selection.given.step_marker, "auto") != 0)
        return AT_NAME;
    uint32_t word = tt_intern_find(&names->strings, TT_STR("auto"));
    for (uint32_t site = 0; word != TT_NONE && site < names->sites.items.len; site++)
        if (tt_names_site(names, site)->name == word || tt_names_site(names, site)->type == word)
            return AT_NAME;
    return tt_has_served_steps(names) ? AT_SERVER : AT_REPLAYS;
}

static tt_status find(finder *f, tt_query *q, tt_error *err)
{
    TT_NEED(f->sessions && f->is_marker, err);
    TT_TRY(tt_pass_run(&(tt_observer){.update = see, .state = f, .query = q}, 1, err));
    tt_replays_choose(&f->replays);
    for (const tt_replay_launch *it = f->replays.launches.at; it < TT_END(f->replays.launches); it++)
        TT_NEED(cut(q, &f->sessions[it->session], it->time, it->track), err);
    if (!q->cuts.len && f->rule != AT_NAME)
        return tt_fail_in(err, TT_NOT_RECORDED, q->trace->sources.at[0]->path,
                          "--step-marker auto finds no range of vLLM or SGLang, and no graph's launch; give it the "
                          "name of a span or kernel");
    if (!q->cuts.len)
        return tt_fail_in(err, TT_NOT_RECORDED, q->trace->sources.at[0]->path,
                          "no span or kernel matches --step-marker '%s'; 'tracetool events' lists their names",
                          q->selection.given.step_marker);
    for (const session_cuts *s = f->sessions; s < f->sessions + q->steps.sessions.len; s++)
        TT_NEED(!s->cuts || TT_PUSH(q->cuts, (tt_cut){s->last_time, s->cuts - 1, s->track, true}), err);
    TT_SORT(q->cuts, by_time);
    return TT_OK;
}

tt_status tt_find_cuts(tt_query *q, tt_error *err)
{
    finder f = {.rule = rule_of(q),
                .sessions = calloc(q->steps.sessions.len + 1, sizeof *f.sessions),
                .is_marker = calloc(q->trace->names.sites.items.len, 1)};
    tt_status status = find(&f, q, err);
    tt_replays_free(&f.replays);
    free(f.sessions);
    free(f.is_marker);
    free(f.first_phase.at);
    return status;
}

typedef struct {
    tt_stream base;
    tt_stream *inner;
    const tt_query *query;
    size_t first_source, source_count;
    size_t next; /* Cut. */
    tt_event_vec batch;
} recutter;

static bool add_cuts_up_to(recutter *r, int64_t time, tt_event_vec *out)
{
    for (; r->next < r->query->cuts.len; r->next++) {
        const tt_cut *cut = &r->query->cuts.at[r->next];
        if (cut->time > time || (cut->time == time && cut->is_last))
            break;
        if (r->query->trace->names.tracks.at[cut->track].process - r->first_source >= r->source_count)
            continue;
        tt_event mark = {.time = cut->time, .track = cut->track, .kind = TT_EV_ITER_END};
        tt_set_step(&mark, cut->number - !cut->is_last);
        if (mark.step >= 0 && !TT_PUSH(*out, mark))
            return false;
        mark.kind = TT_EV_ITER_START;
        mark.step++;
        if (!cut->is_last && !TT_PUSH(*out, mark))
            return false;
    }
    return true;
}

static tt_status read_recut(tt_stream *stream, tt_event_vec *out, tt_error *err)
{
    const uint64_t replaced =
        TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END) | TT_KIND_BIT(TT_EV_ITER_CHUNK);
    recutter *r = (recutter *)stream;
    for (size_t before = out->len; out->len == before;) {
        r->batch.len = 0;
        TT_TRY(r->inner->read(r->inner, &r->batch, err));
        if (!r->batch.len) {
            TT_NEED(add_cuts_up_to(r, INT64_MAX, out), err);
            break;
        }
        for (tt_event *event = r->batch.at; event < TT_END(r->batch); event++) {
            event->has &= (uint8_t)~TT_HAS_STEP;
            TT_NEED(add_cuts_up_to(r, event->time, out) &&
                        (replaced & TT_KIND_BIT(event->kind) || TT_PUSH(*out, *event)),
                    err);
        }
    }
    return TT_OK;
}

static void close_recut(tt_stream *stream)
{
    recutter *r = (recutter *)stream;
    tt_stream_close(r->inner);
    free(r->batch.at);
    free(r);
}

tt_status tt_recut(const tt_query *q, size_t first, size_t count, tt_stream **stream, tt_error *err)
{
    recutter *r = malloc(sizeof *r);
    if (!r) {
        tt_stream_close(*stream);
        return tt_no_memory(err);
    }
    *r = (recutter){
        .base = {read_recut, close_recut}, .inner = *stream, .query = q, .first_source = first, .source_count = count};
    *stream = &r->base;
    return TT_OK;
}
