/* Follows each session's clock, and gives each moment in which its devices are idle one cause at most: a
 * synchronisation that kept the host from running ahead, or a host that launches too slowly. A wait for data is the
 * account's. */
#include "analysis/time/account.h"
#include "analysis/tips/watch.h"

/* What a span adds to while it is open. */
typedef enum { NOTHING, DEVICE_WORK, HOST_WORK, FETCH, WAIT, ACTIVITIES } activity;

typedef struct {
    int64_t now;
    bool has_begun, has_steps, counts;
    uint32_t open[ACTIVITIES];
    uint32_t sync;  /* The culprit that lost the host its lead. */
    double lead_ns; /* The part of that lost lead that idleness has not yet used up. */
    double busy_ns; /* Of its devices, so far. */
    int64_t idle_since;
    double unexplained_ns; /* Of this gap. */
} session;

typedef struct {
    uint32_t fetches;
    bool launches;
    double copy_ns; /* The wait in its last call, if that was a copy: one to pageable memory does the waiting itself. */
} thread;

typedef struct {
    activity activity;
    uint32_t session, track;
    bool is_call;       /* A call that is no poll, and not the driver's inside the runtime's. */
    double busy_before; /* The session's busy_ns when the call began. */
} open_span;

struct tt_stall_watch {
    session *sessions;
    thread *threads;         /* By track. */
    TT_VEC(open_span) spans; /* By slot. */
};

tt_stall_watch *tt_stall_watch_new(const tt_query *q)
{
    tt_stall_watch *all = calloc(1, sizeof *all);
    if (all && (all->sessions = calloc(q->steps.sessions.len + 1, sizeof *all->sessions)) &&
        (all->threads = calloc(q->trace->names.tracks.len + 1, sizeof *all->threads)))
        return all;
    tt_stall_watch_free(all);
    return NULL;
}

void tt_stall_watch_free(tt_stall_watch *all)
{
    if (!all)
        return;
    free(all->sessions);
    free(all->threads);
    free(all->spans.at);
    free(all);
}

static void advance(tt_watch *w, session *s, const tt_tip_event *seen)
{
    int64_t time = seen->event->time;
    double passed = s->has_begun && time > s->now ? (double)(time - s->now) : 0;
    s->now = time;
    s->has_begun = true;
    s->busy_ns += s->open[DEVICE_WORK] ? passed : 0;
    if (s->has_steps == w->has_steps && tt_keeps_time(w->query, seen))
        w->whole_ns += passed;
    if (!s->counts)
        return;
    w->judged_ns += passed;
    if (s->open[DEVICE_WORK])
        return;
    if (s->open[FETCH] && !s->open[HOST_WORK])
        return;
    /* A device that idles while the host waits for it is not short of work. */
    double hidden = s->open[WAIT] ? 0 : TT_MIN(passed, s->lead_ns);
    if (hidden > 0)
        tt_blame_at(&w->blame, s->sync)->ns += hidden;
    s->lead_ns -= hidden;
    s->unexplained_ns += passed - hidden;
}

/* Work that was queued before the device fell idle, as a graph's is, did not wait for the host. */
static bool end_gap(tt_watch *w, const session *s, const tt_tip_event *work)
{
    if (!work->counts || !work->context->launch || work->context->launch_time < s->idle_since ||
        s->now - s->idle_since > TT_LONGEST_LAUNCH_GAP_NS || s->unexplained_ns <= 0)
        return true;
    uint32_t site = work->event->site;
    uint32_t number = tt_blame_find(&w->blame, tt_names_site(&w->query->trace->names, site)->name,
                                    (tt_culprit){.tip = TT_TIP_LAUNCH_BOUND, .site = site});
    if (!number)
        return false;
    tt_blame_at(&w->blame, number)->count++;
    tt_blame_at(&w->blame, number)->ns += s->unexplained_ns;
    return true;
}

static bool end_call(tt_watch *w, session *s, const tt_tip_event *seen)
{
    thread *t = &w->stalls->threads[seen->event->track];
    tt_role role = seen->role;
    /* Only while the device works is the host waiting for it. */
    double in_call = s->busy_ns - w->stalls->spans.at[seen->context->slot].busy_before, waited = in_call + t->copy_ns;
    t->copy_ns = role == TT_ROLE_ASYNC_COPY ? in_call : 0;
    t->launches |= role != TT_ROLE_WAIT;
    /* A thread that only watches the device holds nothing up. */
    if (role != TT_ROLE_WAIT || !t->launches || !seen->counts || !w->has_steps)
        return true;
    tt_culprit fresh = tt_culprit_on(w, seen->event->track, TT_TIP_SYNC, seen->event->site);
    uint32_t name = tt_names_site(&w->query->trace->names, fresh.site)->name;
    uint32_t number = tt_blame_find(&w->blame, tt_blame_key(name, fresh.around), fresh);
    if (!number)
        return false;
    tt_culprit *culprit = tt_blame_at(&w->blame, number);
    culprit->count++;
    if (!culprit->place)
        culprit->place = fresh.place;
    w->waited_ns += waited;
    if (waited > s->lead_ns) {
        s->lead_ns = waited;
        s->sync = number;
    }
    return true;
}

static void close_span(tt_stall_watch *all, open_span *span)
{
    if (span->activity == NOTHING)
        return;
    session *s = &all->sessions[span->session];
    all->threads[span->track].fetches -= span->activity == FETCH;
    if (!--s->open[span->activity] && span->activity == DEVICE_WORK) {
        s->idle_since = s->now;
        s->unexplained_ns = 0;
    }
    span->activity = NOTHING;
}

static activity activity_of(tt_watch *w, const tt_tip_event *seen)
{
    unsigned kind = seen->event->kind;
    if (tt_is_device_work(kind))
        return tt_keeps_device(w->query, seen->event->site, false) ? DEVICE_WORK : NOTHING;
    if (seen->role == TT_ROLE_FETCH)
        return FETCH;
    if (seen->role == TT_ROLE_WAIT || seen->role == TT_ROLE_ASYNC_COPY)
        return w->stalls->threads[seen->event->track].launches ? WAIT : NOTHING;
    /* A loader may run on a thread of its own, beside the model. */
    return kind == TT_EV_OP && seen->meaning->roles.is_aten && !w->stalls->threads[seen->event->track].fetches
               ? HOST_WORK
               : NOTHING;
}

static bool begin_span(tt_watch *w, session *s, const tt_tip_event *seen)
{
    activity doing = activity_of(w, seen);
    bool is_call = seen->event->kind == TT_EV_CALL && seen->context->launch;
    w->stalls->spans.at[seen->context->slot] =
        (open_span){doing, seen->session, seen->event->track, is_call, s->busy_ns};
    if (doing == NOTHING)
        return true;
    w->stalls->threads[seen->event->track].fetches += doing == FETCH;
    bool was_idle = !s->open[doing]++;
    return doing != DEVICE_WORK || !was_idle || end_gap(w, s, seen);
}

bool tt_watch_stalls(tt_watch *w, const tt_tip_event *seen)
{
    tt_stall_watch *all = w->stalls;
    session *s = &all->sessions[seen->session];
    unsigned kind = seen->event->kind;
    advance(w, s, seen);
    s->has_steps |= kind == TT_EV_ITER_START;
    /* Ends and device work have the step in which they were begun, which the host may have left. */
    if (kind != TT_EV_END && !tt_is_device_work(kind))
        s->counts = seen->counts && kind != TT_EV_ITER_END;
    if (!tt_begins_span(seen->context->kind))
        return true;
    if (!TT_EXTEND(all->spans, (size_t)seen->context->slot + 1))
        return false;
    close_span(all,
               &all->spans.at[seen->context->slot]); /* At a beginning: the slot's last span, if its end was lost. */
    if (kind != TT_EV_END)
        return begin_span(w, s, seen);
    return seen->context->kind != TT_EV_CALL || !all->spans.at[seen->context->slot].is_call || end_call(w, s, seen);
}
