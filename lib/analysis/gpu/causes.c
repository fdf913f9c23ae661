#include "analysis/gpu/causes.h"

#include "model/launches.h"

static const tt_path_link nowhere = {.before = INT64_MIN, .lane = TT_NONE};

typedef struct {
    tt_path_node node;     /* Work has all of it; an op or a call has its site, step and lane. */
    uint64_t launch;       /* A call's own, or that of work. */
    bool on_thread;        /* It is among its thread's open spans. */
    uint32_t awaited;      /* The stream that a synchronising call names, or 0. */
    tt_path_link own_copy; /* The copy that a call launched, once that has ended. */
} open_span;

typedef struct {
    TT_VEC(uint32_t) open; /* Slots, the innermost last. */
    int64_t since;         /* Its last edge. */
    tt_path_link cause;    /* Of its next node, if that is not its own past. */
    bool begun, launches, redirected;
} thread;

typedef struct {
    tt_path_link link; /* To it, with its end. */
    uint64_t launch;
} ended_work;

/* A stream runs on while another, which waited for it, gets going. */
enum { HISTORY = 32 };

typedef struct {
    tt_gpu_row key;
    ended_work history[HISTORY]; /* A ring. */
    uint64_t ended;
    uint64_t oldest, newest; /* Of the work that is running, or 0. */
    size_t next;             /* The session's next stream, as an index plus one. */
} stream;

typedef struct {
    uint32_t last_to_launch, last_to_rest; /* Of the threads that launch work, as a track plus one. */
    size_t first_stream;
} session_state;

typedef struct {
    uint64_t number;
    int64_t end;
    uint32_t track;
    uint32_t slot; /* TT_NONE once it has ended. */
} recent_call;

typedef struct {
    tt_gpu_answer *answer;
    tt_path_visit *visit;
    void *context;
    uint64_t serial;
    TT_VEC(open_span) open;    /* By slot. */
    TT_VEC(recent_call) calls; /* A ring, by number. */
    thread *threads;           /* By track. */
    session_state *sessions;
    tt_gpu_rows streams;
} finder;

static tt_path_link on_thread(uint32_t track, int64_t before)
{
    return (tt_path_link){.before = before, .lane = track};
}

static uint32_t session_of(const finder *f, uint32_t step)
{
    return tt_query_step(&f->answer->query, step)->session;
}

static recent_call *find_call(const finder *f, uint64_t number)
{
    size_t at = number % TT_LAUNCH_WINDOW;
    return number && at < f->calls.len && f->calls.at[at].number == number ? &f->calls.at[at] : NULL;
}

static tt_status emit(finder *f, tt_path_node node, tt_error *err)
{
    tt_query *q = &f->answer->query;
    if (!tt_gpu_keeps_interval(q, node.step, node.start, node.end)) {
        q->passed_over++;
        return TT_OK;
    }
    node.start = TT_MAX(node.start, q->selection.from);
    node.end = TT_MIN(node.end, q->selection.to);
    node.session = session_of(f, node.step);
    TT_NEED((node.stretch = tt_gpu_stretch(f->answer, node.step)) != TT_NONE, err);
    return f->visit(f->context, &node, err);
}

/* Gives the time since the thread's last edge to its innermost span. */
static tt_status advance(finder *f, thread *t, int64_t now, unsigned kind, tt_error *err)
{
    int64_t since = t->since;
    t->since = now;
    t->begun = true;
    if (!t->open.len || now <= since)
        return TT_OK;
    tt_path_node node = f->open.at[t->open.at[t->open.len - 1]].node;
    node.start = since;
    node.end = now;
    node.serial = ++f->serial;
    node.cause = t->redirected ? t->cause : on_thread(node.lane, since);
    node.kind = (uint16_t)kind;
    node.may_end = t->launches;
    t->redirected = false;
    return emit(f, node, err);
}

static void leave_thread(finder *f, uint32_t slot)
{
    thread *t = &f->threads[f->open.at[slot].node.lane];
    size_t at = t->open.len - 1;
    while (t->open.at[at] != slot)
        at--;
    memmove(t->open.at + at, t->open.at + at + 1, (--t->open.len - at) * sizeof *t->open.at);
    f->open.at[slot].on_thread = false;
}

/* The slot's last span may have lost its end. */
static open_span *take_slot(finder *f, const tt_event *event, const tt_context *context)
{
    if (!TT_EXTEND(f->open, (size_t)context->slot + 1))
        return NULL;
    open_span *span = &f->open.at[context->slot];
    if (span->on_thread)
        leave_thread(f, context->slot);
    *span = (open_span){.node = {.site = event->site, .step = context->step, .lane = event->track},
                        .launch = context->launch};
    return span;
}

/* A thread that takes up work after another has put its own down was waiting for that: so the backward pass's thread
 * follows the main one, and the other way round. */
static void take_over(finder *f, thread *t, uint32_t session)
{
    uint32_t other = f->sessions[session].last_to_rest;
    const thread *rested = other ? &f->threads[other - 1] : t;
    if (rested != t && !rested->open.len && (!t->begun || rested->since > t->since)) {
        t->cause = on_thread(other - 1, rested->since);
        t->redirected = true;
    }
}

static tt_status begin_host(finder *f, const tt_event *event, const tt_context *context, tt_error *err)
{
    open_span *span = take_slot(f, event, context);
    TT_NEED(span, err);
    thread *t = &f->threads[event->track];
    uint32_t session = session_of(f, context->step);
    if (!t->open.len)
        take_over(f, t, session);
    TT_TRY(advance(f, t, event->time, TT_PATH_HOST, err));
    TT_NEED(TT_PUSH(t->open, context->slot), err);
    span->on_thread = true;
    if (!context->launch)
        return TT_OK;
    if (tt_meaning_of(f->answer->query.trace, event->site)->launches) {
        t->launches = true;
        f->sessions[session].last_to_launch = event->track + 1;
    }
    size_t at = context->launch % TT_LAUNCH_WINDOW;
    TT_NEED(TT_EXTEND(f->calls, at + 1), err);
    f->calls.at[at] = (recent_call){context->launch, 0, event->track, context->slot};
    return TT_OK;
}

/* The work that ended last after `after`, of that which was launched no later than `launch` if that is known. `only` is
 * a stream, or 0 for any. */
static tt_path_link last_to_end(const finder *f, uint32_t session, uint32_t only, uint64_t launch, int64_t after)
{
    tt_path_link found = nowhere;
    for (size_t next = f->sessions[session].first_stream; next;) {
        const stream *s = tt_gpu_row_at(&f->streams, next - 1);
        next = s->next;
        for (uint64_t back = 1; back <= TT_MIN(s->ended, HISTORY) && (!only || s->key.part == only); back++) {
            const ended_work *work = &s->history[(s->ended - back) % HISTORY];
            if (work->link.before <= after)
                break;
            if (!launch || work->launch <= launch) {
                found = work->link;
                after = found.before;
            }
        }
    }
    return found;
}

static tt_status end_host(finder *f, const tt_event *event, const tt_context *context, tt_error *err)
{
    const open_span *span = &f->open.at[context->slot];
    uint32_t track = span->node.lane, session = session_of(f, context->step);
    thread *t = &f->threads[track];
    tt_path_link awaited = span->own_copy;
    if (context->kind == TT_EV_CALL && tt_meaning_of(f->answer->query.trace, event->site)->synchronizes)
        awaited = last_to_end(f, session, span->awaited, span->launch, context->begin);
    if (awaited.work) {
        TT_TRY(advance(f, t, TT_MAX(awaited.before, t->since), TT_PATH_HOST, err));
        t->cause = awaited;
        t->redirected = true;
    }
    TT_TRY(advance(f, t, event->time, awaited.work ? TT_PATH_SYNC : TT_PATH_HOST, err));
    leave_thread(f, context->slot);
    if (!t->open.len && t->launches)
        f->sessions[session].last_to_rest = track + 1;
    recent_call *call = find_call(f, span->launch);
    if (call)
        *call = (recent_call){span->launch, event->time, track, TT_NONE};
    return TT_OK;
}

/* The open call with this number, or NULL. */
static open_span *open_call(const finder *f, uint64_t number)
{
    const recent_call *call = find_call(f, number);
    return call && call->slot != TT_NONE && f->open.at[call->slot].launch == number ? &f->open.at[call->slot] : NULL;
}

static void see_wait(finder *f, const tt_event *note, const tt_context *context)
{
    open_span *call = open_call(f, context->launch);
    if (!call || !tt_meaning_of(f->answer->query.trace, call->node.site)->synchronizes)
        return;
    uint32_t of_event = tt_stream_attribute(&f->answer->query.trace->names, note->site, TT_STR("wait_on_stream"));
    call->awaited = of_event ? of_event : tt_figures_of(f->answer->query.trace, note->site)->stream;
}

static tt_path_link launch_of(finder *f, const tt_context *context, uint32_t session)
{
    const recent_call *call = find_call(f, context->launch);
    if (call) {
        f->threads[call->track].launches = true;
        return on_thread(call->track, call->slot == TT_NONE ? call->end : context->begin);
    }
    /* By the device's clock, work can start before its call does. */
    uint32_t likely = context->launch ? f->sessions[session].last_to_launch : 0;
    return likely ? on_thread(likely - 1, context->begin) : nowhere;
}

static tt_path_link cause_of_work(finder *f, const stream *s, const tt_context *context)
{
    tt_path_link launch = launch_of(f, context, s->key.session);
    if (s->newest || s->oldest)
        return (tt_path_link){context->begin, s->newest ? s->newest : s->oldest, s->key.part, s->key.name};
    tt_path_link previous = s->ended ? s->history[(s->ended - 1) % HISTORY].link : nowhere;
    bool launched = launch.lane != TT_NONE;
    int64_t ready = TT_MAX(launch.before, previous.before);
    if (ready > context->begin - TT_GPU_SHORT_GAP_NS)
        return launched && context->launch_time > previous.before ? launch : previous;
    /* Traces seldom say which streams wait for which, so a long wait is put down to what ended last in it. */
    tt_path_link other = last_to_end(f, s->key.session, 0, context->launch, ready);
    if (other.work)
        return other;
    return launch.before > previous.before ? launch : previous;
}

static stream *stream_of(finder *f, const tt_path_node *work)
{
    uint32_t session = session_of(f, work->step);
    size_t known = f->streams.count;
    stream *s = tt_gpu_find_row(&f->streams, session, tt_gpu_named(f->answer, work->site)->device, work->lane);
    if (s && f->streams.count > known) {
        s->next = f->sessions[session].first_stream;
        f->sessions[session].first_stream = f->streams.count;
    }
    return s;
}

static tt_status begin_work(finder *f, const tt_event *event, const tt_context *context, tt_error *err)
{
    open_span *span = take_slot(f, event, context);
    TT_NEED(span, err);
    tt_path_node *node = &span->node;
    node->lane = tt_gpu_stream_of(f->answer, event);
    stream *s = stream_of(f, node);
    TT_NEED(s, err);
    node->start = event->time;
    node->serial = ++f->serial;
    node->cause = cause_of_work(f, s, context);
    node->kind = tt_gpu_class_of(f->answer, event->site, event->kind);
    node->may_end = true;
    s->newest = node->serial;
    if (!s->oldest)
        s->oldest = node->serial;
    return TT_OK;
}

static tt_status end_work(finder *f, const tt_event *event, const tt_context *context, tt_error *err)
{
    tt_path_node node = f->open.at[context->slot].node;
    stream *s = stream_of(f, &node);
    TT_NEED(s, err);
    node.end = event->time;
    if (s->newest == node.serial)
        s->newest = 0;
    if (s->oldest == node.serial)
        s->oldest = s->newest;
    tt_path_link to_it = {node.end, node.serial, node.lane, s->key.name};
    s->history[s->ended++ % HISTORY] = (ended_work){to_it, context->launch};
    open_span *call = context->kind == TT_EV_COPY ? open_call(f, context->launch) : NULL;
    if (call)
        call->own_copy = to_it;
    return emit(f, node, err);
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
    (void)q;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_context *context = &batch.contexts[i];
        bool ends = event->kind == TT_EV_END;
        if (context->kind == TT_EV_OP || context->kind == TT_EV_CALL)
            TT_TRY(ends ? end_host(state, event, context, err) : begin_host(state, event, context, err));
        else if (tt_is_device_work(context->kind))
            TT_TRY(ends ? end_work(state, event, context, err) : begin_work(state, event, context, err));
        else if (context->kind == TT_EV_DEVICE_NOTE && !ends)
            see_wait(state, event, context);
    }
    return TT_OK;
}

tt_status tt_path_each_node(tt_gpu_answer *a, tt_path_visit *visit, void *context, tt_error *err)
{
    size_t tracks = a->query.trace->names.tracks.len;
    finder f = {.answer = a,
                .visit = visit,
                .context = context,
                .threads = calloc(tracks + 1, sizeof *f.threads),
                .sessions = calloc(a->query.steps.sessions.len + 1, sizeof *f.sessions),
                .streams.size = sizeof(stream)};
    tt_status status = f.threads && f.sessions
                           ? tt_pass_run(&(tt_observer){.update = see, .state = &f, .query = &a->query}, 1, err)
                           : tt_no_memory(err);
    for (size_t i = 0; f.threads && i < tracks; i++)
        free(f.threads[i].open.at);
    free(f.threads);
    free(f.sessions);
    free(f.open.at);
    free(f.calls.at);
    tt_gpu_rows_free(&f.streams);
    return status;
}
