#include "model/model.h"

#include "model/causes.h"
#include "model/launches.h"
#include "model/phases.h"
#include "model/spans.h"

/* A device's clock can be behind the host's, so that work seems to start before its launch. A batch with work that has
 * no launch yet is held back until this many more events have been seen; fewer if the launch seems to predate the
 * trace. */
enum { LOOKAHEAD_EVENTS = 1 << 16, SHORT_LOOKAHEAD = 1 << 12 };

typedef struct held_batch {
    tt_event_vec events;
    TT_VEC(tt_context) contexts;
    size_t linked; /* Events before this one are ready to go. */
    struct held_batch *next;
} held_batch;

/* A session is in the iteration that it started last, until that ends; after an auxiliary one, in the main one again.
 */
typedef struct {
    uint32_t current, main;
    bool in_auxiliary;
} iterations;

struct tt_model {
    tt_trace *trace;
    tt_stream *stream;
    tt_step_table *steps;
    bool orphans_by_time, ignores_spans, exhausted;
    iterations *of_session;
    tt_spans spans;
    tt_launches launches;
    tt_phases *phases; /* NULL unless they are asked for. */
    tt_causes *causes; /* NULL unless they are asked for. */
    tt_ordinals device_ordinals;
    TT_VEC(tt_context) device_work; /* By slot, for its end. */
    held_batch *first, *last, *spare;
    size_t held_events;
};

static void take_step(const tt_model *m, tt_event *event, uint32_t index)
{
    const tt_step *step = &m->steps->steps.at[index];
    event->step = step->number;
    event->has = (uint8_t)((event->has & ~TT_HAS_STEP) | (step->numbered ? TT_HAS_STEP : 0));
}

static void leave_iterations(tt_model *m, uint32_t session)
{
    uint32_t outside = m->steps->sessions.at[session].outside;
    m->of_session[session] = (iterations){outside, outside, false};
}

static void see_iteration(tt_model *m, const tt_event *mark, uint32_t session, uint32_t step)
{
    iterations *in = &m->of_session[session];
    uint32_t outside = m->steps->sessions.at[session].outside;
    if (mark->kind == TT_EV_ITER_START) {
        *in = (iterations){step, tt_is_auxiliary(mark) ? in->main : step, tt_is_auxiliary(mark)};
    } else if (in->in_auxiliary && step == in->current) {
        *in = (iterations){in->main, in->main, false};
    } else if (step == in->main) {
        *in = (iterations){in->in_auxiliary ? in->current : outside, outside, in->in_auxiliary};
    }
}

static void restate(tt_model *m, const tt_event *event)
{
    const tt_names *names = &m->trace->names;
    uint32_t process = names->tracks.at[event->track].process;
    if (event->kind == TT_EV_RESTATED) {
        tt_spans_restated(&m->spans, process);
        return;
    }
    for (size_t track = 0; track < names->tracks.len; track++)
        if (names->tracks.at[track].process == process)
            leave_iterations(m, m->steps->session_of_track[track]);
}

static inline bool annotate(tt_model *m, tt_event *event, tt_context *context)
{
    uint32_t session = m->steps->session_of_track[event->track];
    unsigned kind = context->kind = event->kind;
    if (event->has & TT_HAS_STEP) {
        context->step = tt_step_index(m->steps, session, event->step);
        if (context->step == TT_NONE)
            return false;
        if (kind == TT_EV_PHASE)
            return true;
    } else {
        bool unknown = event->has & TT_IS_RESTATED || kind == TT_EV_ITER_START ||
                       (kind >= TT_EV_KERNEL && kind <= TT_EV_DEVICE_NOTE && !m->orphans_by_time);
        context->step = unknown ? m->steps->sessions.at[session].outside : m->of_session[session].current;
    }
    if (m->ignores_spans && kind >= TT_EV_END && kind < TT_EV_KINDS) {
        if (kind == TT_EV_END)
            context->kind = 0;
    } else if (kind == TT_EV_END) {
        tt_spans_end(&m->spans, event, context);
    } else if (tt_begins_span(kind)) {
        if (!tt_spans_begin(&m->spans, event, context) ||
            (context->kind == TT_EV_CALL && !tt_launches_add(&m->launches, event, context)))
            return false;
    } else if (kind == TT_EV_ITER_START || kind == TT_EV_ITER_END) {
        see_iteration(m, event, session, context->step);
    } else if (tt_is_tensor(kind)) {
        context->outer = m->spans.innermost[event->track];
    } else if (tt_is_unknown(kind)) {
        context->kind = 0;
    } else if (kind >= TT_EV_RESTATE) {
        restate(m, event);
    }
    take_step(m, event, context->step);
    return true;
}

/* Puts ends before the checkpoint at `at` for the spans whose own are gone, so that every analysis lets go of them. */
static tt_status abandon_spans(tt_model *m, held_batch *batch, size_t at, size_t *added, tt_error *err)
{
    tt_event_vec *events = &batch->events, ends = {0};
    for (size_t i = at + 1;; i++) {
        if (i == events->len)
            TT_TRY(m->stream->read(m->stream, events, err));
        if (i == events->len || (events->at[i].kind == TT_EV_RESTATED && events->at[i].track == events->at[at].track))
            break;
    }
    bool ok = tt_spans_abandon(&m->spans, events->at + at, events->len - at, &ends) &&
              TT_RESERVE(*events, events->len + ends.len) && TT_RESERVE(batch->contexts, events->len + ends.len);
    if (ok && (*added = ends.len)) {
        memmove(events->at + at + ends.len, events->at + at, (events->len - at) * sizeof *events->at);
        memcpy(events->at + at, ends.at, ends.len * sizeof *ends.at);
        events->len += ends.len;
    }
    free(ends.at);
    TT_NEED(ok, err);
    return TT_OK;
}

static tt_status pull(tt_model *m, tt_error *err)
{
    if (!m->spare)
        TT_NEED(m->spare = calloc(1, sizeof *m->spare), err);
    held_batch *batch = m->spare;
    batch->events.len = batch->linked = 0;
    TT_TRY(m->stream->read(m->stream, &batch->events, err));
    size_t count = batch->events.len;
    m->exhausted = count == 0;
    if (m->exhausted)
        return TT_OK;
    TT_NEED(TT_RESERVE(batch->contexts, count), err);
    for (size_t i = 0, settled = 0; i < count; i++) {
        if (TT_UNLIKELY(batch->events.at[i].kind == TT_EV_RESTATE) && i >= settled && m->spans.by_id.len) {
            size_t added = 0;
            TT_TRY(abandon_spans(m, batch, i, &added, err));
            settled = i + added + 1;
            count = batch->events.len;
        }
        TT_NEED(annotate(m, &batch->events.at[i], &batch->contexts.at[i]), err);
    }
    m->spare = batch->next;
    batch->next = NULL;
    *(m->first ? &m->last->next : &m->first) = batch;
    m->last = batch;
    m->held_events += count;
    return TT_OK;
}

/* Links the first batch's device work, reading on for as long as a launch may yet come. */
static tt_status link_work(tt_model *m, tt_error *err)
{
    bool has_calls = tt_trace_has(m->trace, TT_EV_CALL);
    for (held_batch *batch = m->first; batch->linked < batch->events.len; batch->linked++) {
        tt_event *event = &batch->events.at[batch->linked];
        tt_context *context = &batch->contexts.at[batch->linked];
        if (context->kind < TT_EV_KERNEL || context->kind > TT_EV_DEVICE_NOTE)
            continue;
        if (event->kind == TT_EV_END) {
            *context = m->device_work.at[context->slot];
        } else {
            while (has_calls && tt_has_value(event, TT_V_CORRELATION) &&
                   !tt_launches_link(&m->launches, event, context) && tt_is_device_work(event->kind) && !m->exhausted &&
                   m->held_events < (tt_launch_predates(&m->launches, event) ? SHORT_LOOKAHEAD : LOOKAHEAD_EVENTS))
                TT_TRY(pull(m, err));
            if (tt_is_device_work(event->kind) && !context->in_op) {
                uint32_t name = tt_names_site(&m->trace->names, event->site)->name;
                uint32_t nth = tt_next_ordinal(&m->device_ordinals, context->step, name, m->steps->sessions.len);
                TT_NEED(nth, err);
                context->identity = (tt_identity){.nth = nth, .root_nth = TT_NONE};
            }
            TT_NEED(TT_EXTEND(m->device_work, (size_t)context->slot + 1), err);
            m->device_work.at[context->slot] = *context;
        }
        take_step(m, event, context->step);
    }
    return TT_OK;
}

tt_status tt_model_next(tt_model *m, tt_batch *batch, tt_error *err)
{
    *batch = (tt_batch){0};
    if (!m->first && !m->exhausted)
        TT_TRY(pull(m, err));
    if (!m->first)
        return TT_OK;
    if (m->spans.slots.len)
        TT_TRY(link_work(m, err));
    held_batch *ready = m->first;
    *batch = (tt_batch){ready->events.at, ready->contexts.at, ready->events.len};
    m->held_events -= ready->events.len;
    m->first = ready->next;
    ready->next = m->spare;
    m->spare = ready;
    TT_NEED(!m->phases || tt_phases_see(m->phases, *batch), err);
    TT_NEED(!m->causes || tt_causes_see(m->causes, *batch), err);
    return TT_OK;
}

tt_status tt_model_open(tt_trace *trace, tt_stream *stream, tt_step_table *steps, tt_model_opts opts, tt_model **out,
                        tt_error *err)
{
    tt_model *m = malloc(sizeof *m);
    if (!m) {
        tt_stream_close(stream);
        return tt_no_memory(err);
    }
    size_t sessions = steps->sessions.len;
    *m = (tt_model){.trace = trace,
                    .stream = stream,
                    .steps = steps,
                    .orphans_by_time = opts.orphans_by_time,
                    .ignores_spans = opts.ignores_spans,
                    .phases = opts.has_phases ? tt_phases_new(trace, steps) : NULL,
                    .causes = opts.has_causes ? tt_causes_new(trace, steps) : NULL,
                    .of_session = malloc((sessions + 1) * sizeof *m->of_session),
                    .launches = {.names = &trace->names,
                                 .window = TT_LAUNCH_WINDOW * TT_MIN(opts.processes, TT_NONE / TT_LAUNCH_WINDOW)}};
    if (!tt_spans_init(&m->spans, &trace->names, sessions) || !m->of_session || (opts.has_phases && !m->phases) ||
        (opts.has_causes && !m->causes)) {
        tt_model_close(m);
        return tt_no_memory(err);
    }
    for (uint32_t i = 0; i < sessions; i++)
        leave_iterations(m, i);
    *out = m;
    return TT_OK;
}

void tt_model_loose_ends(const tt_model *m, uint64_t *unfinished, uint64_t *stray)
{
    *unfinished = m->spans.by_id.len;
    *stray = m->spans.stray_ends;
}

static void free_batches(held_batch *batch)
{
    while (batch) {
        held_batch *next = batch->next;
        free(batch->events.at);
        free(batch->contexts.at);
        free(batch);
        batch = next;
    }
}

void tt_model_close(tt_model *m)
{
    if (!m)
        return;
    tt_stream_close(m->stream);
    free_batches(m->first);
    free_batches(m->spare);
    tt_spans_free(&m->spans);
    tt_phases_free(m->phases);
    tt_causes_free(m->causes);
    tt_launches_free(&m->launches);
    tt_ordinals_free(&m->device_ordinals);
    free(m->device_work.at);
    free(m->of_session);
    free(m);
}
