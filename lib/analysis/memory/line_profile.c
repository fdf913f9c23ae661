#include "analysis/memory/line_profile.h"

#include "core/attribute.h"
#include "util/arrays.h"

/* A running call. Its figures hold the peaks so far of its line, and the thread's totals as the line began. */
typedef struct {
    uint32_t slot;
    uint32_t line;  /* TT_NONE before its first. */
    uint32_t depth; /* Where the thread counts how many of its calls are at that line. */
    uint32_t path;  /* Plus one, once it has been asked for. */
    int64_t since;
} call;

typedef struct {
    TT_VEC(call) calls;
    TT_VEC(int64_t) figures; /* The thread's own totals, then each call's. */
    uint32_t next;           /* The session's next thread that has had a call, plus one. */
} thread;

typedef struct {
    uint32_t first_thread; /* Plus one. */
    uint32_t latest;       /* The thread whose graph the backward pass was last seen to run, plus one. */
    int64_t *levels;
    int64_t last_time;
} session;

/* The lines that were running, innermost first, without repeats. Path 0 is empty. */
typedef struct {
    uint32_t line, outer;
} path;

typedef struct {
    uint32_t track, line, depth; /* The track is plus one. */
} recent;

struct tt_line_walk {
    bool has_lines, failed;
    size_t stride;
    uint8_t slots[TT_QUANTITIES][TT_POOLS]; /* Into `followed`, plus one. */
    thread *threads;
    session *sessions;
    int64_t *levels;
    recent *of_site; /* Spares the look-ups while one thread runs a line again and again. */
    bool *is_listed;
    tt_map line_at, depth_at, path_at;
    TT_VEC(uint32_t) depths;
    TT_VEC(path) paths;
    TT_VEC(uint32_t) block_paths;
    TT_VEC(uint8_t) accounts; /* Whether each is followed. */
    const tt_event *event;
    uint32_t path; /* That the event's block is charged to, in place of the running lines; or 0. */
};

bool tt_lines_follow(const tt_line_profile *p, const tt_account *account)
{
    tt_str device = tt_account_device(&p->replay.accounts, account);
    return account->is_wanted &&
           (p->query->selection.given.device.count || tt_is_main_device(&p->replay.allocators, device));
}

static uint32_t line_of(tt_line_profile *p, uint32_t index, uint32_t place)
{
    tt_line_walk *w = p->walk;
    uint32_t line = tt_map_get(&w->line_at, place, index);
    if (line == TT_NONE && (!TT_EXTEND(p->figures, (p->lines.len + 1) * w->stride) ||
                            !tt_map_put(&w->line_at, place, index, line = (uint32_t)p->lines.len) ||
                            !TT_PUSH(p->lines, (tt_line){.session = index, .place = place}))) {
        w->failed = true;
        return TT_NONE;
    }
    return line;
}

static uint32_t path_through(tt_line_walk *w, uint32_t outer, uint32_t line)
{
    uint32_t index = tt_map_get(&w->path_at, line, outer);
    if (index != TT_NONE)
        return index;
    index = (uint32_t)w->paths.len;
    for (uint32_t at = outer; at; at = w->paths.at[at].outer)
        index = w->paths.at[at].line == line ? outer : index;
    w->failed |=
        !tt_map_put(&w->path_at, line, outer, index) || (index != outer && !TT_PUSH(w->paths, (path){line, outer}));
    return w->failed ? 0 : index;
}

static uint32_t path_of(tt_line_walk *w, thread *t)
{
    size_t known = t->calls.len;
    while (known && !t->calls.at[known - 1].path)
        known--;
    uint32_t index = known ? t->calls.at[known - 1].path - 1 : 0;
    for (call *c = t->calls.at + known; c && c < TT_END(t->calls); c++) {
        if (c->line != TT_NONE)
            index = path_through(w, index, c->line);
        c->path = index + 1;
    }
    return index;
}

static int64_t *figures_of(const tt_line_walk *w, const thread *t, size_t depth)
{
    return t->figures.at + depth * w->stride;
}

static void raise_to(int64_t *peak, int64_t level)
{
    *peak = TT_MAX(*peak, level);
}

/* Has the call at `depth`, counted from 1, start its line's figures at this moment. */
static void start_figures(tt_line_profile *p, thread *t, size_t depth, uint32_t index, int64_t time)
{
    tt_line_walk *w = p->walk;
    const tt_presence *presence = &p->replay.accounts.sessions[index];
    int64_t *own = figures_of(w, t, depth);
    t->calls.at[depth - 1].since = tt_selected_time(presence, time);
    for (size_t i = 0; i < p->followed.len; i++) {
        own[i * TT_MEASURES + TT_M_PEAK] = presence->is_inside ? w->sessions[index].levels[i] : 0;
        own[i * TT_MEASURES + TT_M_ALLOCATED] = t->figures.at[i * TT_MEASURES + TT_M_ALLOCATED];
        own[i * TT_MEASURES + TT_M_FREED] = t->figures.at[i * TT_MEASURES + TT_M_FREED];
    }
}

static void end_line(tt_line_profile *p, thread *t, uint32_t index, int64_t time)
{
    tt_line_walk *w = p->walk;
    call *c = &t->calls.at[t->calls.len - 1];
    const tt_presence *presence = &p->replay.accounts.sessions[index];
    const int64_t *own = figures_of(w, t, t->calls.len);
    int64_t *callers = figures_of(w, t, t->calls.len - 1);
    for (size_t i = TT_M_PEAK; i < w->stride; i += TT_MEASURES)
        raise_to(&callers[i], own[i]);
    if (c->line == TT_NONE)
        return;
    tt_line *line = &p->lines.at[c->line];
    int64_t spent = tt_minus(tt_selected_time(presence, time), c->since);
    bool is_outermost = --w->depths.at[c->depth] == 0;
    line->has_run |= presence->is_inside || spent;
    line->time = tt_plus(line->time, is_outermost ? spent : 0);
    for (size_t i = 0; i < p->followed.len; i++, own += TT_MEASURES) {
        int64_t *sums = tt_line_figures(p, c->line, i);
        const int64_t *totals = t->figures.at + i * TT_MEASURES;
        raise_to(&sums[TT_M_PEAK], own[TT_M_PEAK]);
        if (presence->is_inside || spent)
            sums[TT_M_CURRENT] = presence->is_inside ? w->sessions[index].levels[i] : totals[TT_M_CURRENT];
        for (size_t measure = TT_M_ALLOCATED; is_outermost && measure < TT_MEASURES; measure++)
            sums[measure] = tt_plus(sums[measure], tt_minus(totals[measure], own[measure]));
    }
    c->line = TT_NONE;
    c->path = 0;
}

static void see_line(tt_line_profile *p, const tt_event *event, uint32_t index)
{
    tt_line_walk *w = p->walk;
    thread *t = &w->threads[event->track];
    recent *last = &w->of_site[event->site];
    if (!t->calls.len)
        return;
    if (TT_UNLIKELY(last->track != event->track + 1)) {
        uint32_t line = line_of(p, index, tt_location_of(&p->owners.places, event->site));
        uint32_t depth = TT_FIND_OR_PUSH(w->depth_at, line, event->track, w->depths, 0);
        w->failed |= depth == TT_NONE;
        if (w->failed)
            return;
        *last = (recent){event->track + 1, line, depth};
    }
    end_line(p, t, index, event->time);
    call *c = &t->calls.at[t->calls.len - 1];
    *c = (call){.slot = c->slot, .line = last->line, .depth = last->depth};
    w->depths.at[c->depth]++;
    start_figures(p, t, t->calls.len, index, event->time);
    p->lines.at[c->line].hits += tt_replay_is_inside(&p->replay, index) && !tt_has_value(event, TT_V_RESUMED);
}

/* Also ends the calls inside it, whose ends were lost. */
static void end_call(tt_line_profile *p, thread *t, uint32_t slot, uint32_t index, int64_t time)
{
    size_t depth = t->calls.len;
    while (depth && slot != TT_NONE && t->calls.at[depth - 1].slot != slot)
        depth--;
    for (depth = slot == TT_NONE ? 1 : depth; depth && t->calls.len >= depth; t->calls.len--)
        end_line(p, t, index, time);
}

static void begin_call(tt_line_profile *p, const tt_event *event, uint32_t slot, uint32_t index)
{
    tt_line_walk *w = p->walk;
    thread *t = &w->threads[event->track];
    if (!w->is_listed[event->site])
        w->failed |= !TT_PUSH(p->functions, event->site);
    w->is_listed[event->site] = true;
    if (!t->calls.cap) {
        t->next = w->sessions[index].first_thread;
        w->sessions[index].first_thread = event->track + 1;
    }
    w->failed |= !TT_EXTEND(t->figures, (t->calls.len + 2) * w->stride) ||
                 !TT_PUSH(t->calls, (call){.slot = slot, .line = TT_NONE});
    if (!w->failed)
        start_figures(p, t, t->calls.len, index, event->time);
}

/* A level is the device's, so it counts for the line that every thread is at. */
static void raise_threads(tt_line_walk *w, const session *s, size_t followed)
{
    for (uint32_t track = s->first_thread; track; track = w->threads[track - 1].next) {
        const thread *t = &w->threads[track - 1];
        raise_to(figures_of(w, t, t->calls.len) + followed * TT_MEASURES + TT_M_PEAK, s->levels[followed]);
    }
}

static void moved(void *context, uint32_t index, int64_t time)
{
    (void)time;
    tt_line_profile *p = context;
    tt_line_walk *w = p->walk;
    const session *s = &w->sessions[index];
    for (size_t i = 0; i < p->followed.len; i++) {
        raise_threads(w, s, i);
        for (uint32_t track = s->first_thread; track; track = w->threads[track - 1].next)
            w->threads[track - 1].figures.at[i * TT_MEASURES + TT_M_CURRENT] = s->levels[i];
    }
}

static bool is_backward(const tt_line_profile *p)
{
    const tt_flow_thread *t = &p->owners.flow.threads[p->walk->event->track];
    return t->serial && t->phase == TT_IN_BACKWARD;
}

static uint32_t path_of_place(tt_line_profile *p, uint32_t place)
{
    uint32_t line = line_of(p, p->replay.session, place);
    return line == TT_NONE ? 0 : path_through(p->walk, 0, line);
}

static void born(void *context, uint32_t block, bool is_earlier)
{
    tt_line_profile *p = context;
    tt_line_walk *w = p->walk;
    const tt_node *forward = tt_flow_forward(&p->owners.flow);
    const tt_origin_of_block *origin = w->has_lines ? NULL : tt_owners_born(&p->owners, block, is_earlier);
    uint32_t index = origin                         ? path_of_place(p, p->owners.all.at[origin->owner].key.place)
                     : p->charge_forward && forward ? forward->tag.place
                                                    : 0;
    w->failed |= !TT_EXTEND(w->block_paths, (size_t)block + 1);
    if (!w->failed)
        w->block_paths.at[block] = index;
}

/* The backward pass frees its own scratch, which goes with the line that was charged for it. */
static uint32_t path_charged(tt_line_profile *p, const tt_memory_change *change)
{
    tt_line_walk *w = p->walk;
    const tt_node *forward = w->has_lines && p->charge_forward ? tt_flow_forward(&p->owners.flow) : NULL;
    if (change->block != TT_NONE)
        w->path = !w->has_lines || is_backward(p) ? w->block_paths.at[change->block] : 0;
    else if (!w->path && w->has_lines)
        return forward ? forward->tag.place : 0;
    else if (!w->path) /* A segment. */
        return path_of_place(p, 0);
    return w->path;
}

static void charge(tt_line_profile *p, const tt_memory_change *change, size_t followed)
{
    tt_line_walk *w = p->walk;
    size_t total = change->amount > 0 ? TT_M_ALLOCATED : TT_M_FREED;
    int64_t amount = change->amount > 0 ? change->amount : tt_minus(0, change->amount);
    uint32_t at = path_charged(p, change), latest = w->sessions[change->session].latest;
    /* A device's backward pass has a thread of its own, which works for the line that waits for it. */
    thread *t = &w->threads[w->event->track];
    if (!t->calls.len && latest && is_backward(p))
        t = &w->threads[latest - 1];
    if (!at && t->calls.len)
        t->figures.at[followed * TT_MEASURES + total] = tt_plus(t->figures.at[followed * TT_MEASURES + total], amount);
    for (; at; at = w->paths.at[at].outer) {
        int64_t *sums = tt_line_figures(p, w->paths.at[at].line, followed);
        p->lines.at[w->paths.at[at].line].has_run = true;
        sums[total] = tt_plus(sums[total], amount);
    }
}

static void move_level(tt_line_profile *p, const tt_memory_change *change, unsigned pool)
{
    tt_line_walk *w = p->walk;
    const session *s = &w->sessions[change->session];
    size_t slot = w->slots[change->quantity][pool];
    if (!slot--)
        return;
    s->levels[slot] = tt_plus(s->levels[slot], change->amount);
    if (!tt_replay_is_inside(&p->replay, change->session))
        return;
    raise_threads(w, s, slot);
    if (!change->is_quiet)
        charge(p, change, slot);
}

static void changed(void *context, const tt_memory_change *change)
{
    tt_line_profile *p = context;
    tt_line_walk *w = p->walk;
    for (size_t i = w->accounts.len; i <= change->account && !w->failed; i++)
        w->failed = !TT_PUSH(w->accounts, tt_lines_follow(p, &p->replay.accounts.all.at[i]));
    if (w->failed || !w->accounts.at[change->account])
        return;
    move_level(p, change, TT_POOL_ALL);
    if (change->pool != TT_POOL_ALL)
        move_level(p, change, change->pool);
}

/* Lines that are charged without running see the levels only just after their allocations. */
static void show_levels(tt_line_profile *p, uint32_t index)
{
    const tt_line_walk *w = p->walk;
    for (uint32_t at = w->path; at; at = w->paths.at[at].outer)
        for (size_t i = 0; i < p->followed.len; i++) {
            int64_t *sums = tt_line_figures(p, w->paths.at[at].line, i);
            raise_to(&sums[TT_M_PEAK], w->sessions[index].levels[i]);
            if (!w->has_lines)
                sums[TT_M_CURRENT] = w->sessions[index].levels[i];
        }
}

static void start_afresh(tt_line_profile *p, uint32_t index, int64_t time)
{
    tt_line_walk *w = p->walk;
    for (size_t line = 0; line < p->lines.len; line++)
        if (p->lines.at[line].session == index) {
            p->lines.at[line] = (tt_line){.session = index, .place = p->lines.at[line].place};
            memset(tt_line_figures(p, line, 0), 0, w->stride * sizeof(int64_t));
        }
    for (uint32_t track = w->sessions[index].first_thread; track; track = w->threads[track - 1].next)
        for (size_t depth = w->threads[track - 1].calls.len; depth; depth--)
            start_figures(p, &w->threads[track - 1], depth, index, time);
}

static bool see(tt_line_profile *p, const tt_event *event, const tt_context *context)
{
    tt_line_walk *w = p->walk;
    w->event = event;
    w->path = 0;
    tt_owners_see(&p->owners, event, context);
    thread *t = &w->threads[event->track];
    uint32_t index = p->query->steps.session_of_track[event->track];
    if (event->kind == TT_EV_OP && w->has_lines) {
        const tt_node *forward = tt_flow_forward(&p->owners.flow);
        tt_flow_thread *doing = &p->owners.flow.threads[event->track];
        if (forward)
            w->sessions[index].latest = forward->track + 1;
        if (p->charge_forward && context->outer == TT_NONE)
            doing->tag.place = path_of(w, t);
    }
    bool is_call =
        context->kind == TT_EV_FRAME && w->has_lines &&
        (w->is_listed[event->site] || tt_attribute_json(p->owners.places.names, event->site, TT_STR("source")).len);
    if (!is_call && !((TT_REPLAY_KINDS | TT_KIND_BIT(TT_EV_LINE)) >> event->kind & 1))
        return true;
    if (!tt_replay_see(&p->replay, event, context))
        return false;
    if (event->kind == TT_EV_LINE)
        see_line(p, event, index);
    else if (is_call && event->kind == TT_EV_END)
        end_call(p, t, context->slot, index, event->time);
    else if (is_call)
        begin_call(p, event, context->slot, index);
    else if (w->path && event->kind == TT_EV_ALLOC)
        show_levels(p, index);
    else if (tt_replay_resets(&p->replay, event))
        start_afresh(p, index, event->time);
    return true;
}

static bool prepare(tt_line_profile *p)
{
    const tt_names *names = &p->query->trace->names;
    size_t sessions = p->query->steps.sessions.len;
    tt_line_walk *w = p->walk = calloc(1, sizeof *w);
    if (!w || !tt_replay_init(&p->replay, p->query, true) || !tt_owners_init(&p->owners, &p->replay))
        return false;
    *w = (tt_line_walk){.has_lines = tt_trace_has(p->query->trace, TT_EV_LINE),
                        .stride = p->followed.len * TT_MEASURES,
                        .threads = calloc(names->tracks.len + 1, sizeof *w->threads),
                        .sessions = calloc(sessions + 1, sizeof *w->sessions),
                        .levels = calloc(sessions * p->followed.len + 1, sizeof *w->levels),
                        .of_site = calloc(names->sites.items.len, sizeof *w->of_site),
                        .is_listed = calloc(names->sites.items.len, sizeof *w->is_listed)};
    if (!w->threads || !w->sessions || !w->levels || !w->of_site || !w->is_listed)
        return false;
    for (size_t i = 0; i < sessions; i++)
        w->sessions[i].levels = w->levels + i * p->followed.len;
    for (size_t i = 0; i < p->followed.len; i++)
        w->slots[p->followed.at[i].quantity][p->followed.at[i].pool] = (uint8_t)(i + 1);
    p->replay.watcher = (tt_replay_watcher){p, born, NULL, changed, NULL};
    p->replay.accounts.moved = moved;
    p->replay.accounts.context = p;
    return TT_PUSH(w->paths, (path){0});
}

static tt_status see_batch(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    tt_line_profile *p = context;
    for (size_t i = 0; i < batch.count; i++) {
        TT_NEED(see(p, &batch.events[i], &batch.contexts[i]) && !p->walk->failed && !p->owners.failed, err);
        p->walk->sessions[q->steps.session_of_track[batch.events[i].track]].last_time = batch.events[i].time;
    }
    return TT_OK;
}

bool tt_line_profile_begin(tt_line_profile *p, tt_observer *observer)
{
    tt_needs needs = {
        .unwanted.kinds = TT_TENSOR_KINDS | TT_KIND_BIT(TT_EV_WEIGHT), .time_order = true, .phases = true};
    *observer = (tt_observer){see_batch, p, p->query, needs};
    return prepare(p);
}

void tt_line_profile_finish(tt_line_profile *p)
{
    tt_query *q = p->query;
    /* The line that a crash cut short is the one that people ask about. */
    for (size_t track = 0; track < q->trace->names.tracks.len; track++) {
        uint32_t index = q->steps.session_of_track[track];
        end_call(p, &p->walk->threads[track], TT_NONE, index, p->walk->sessions[index].last_time);
    }
}

void tt_line_profile_free(tt_line_profile *p)
{
    tt_line_walk *w = p->walk;
    for (size_t i = 0; w && w->threads && i < p->query->trace->names.tracks.len; i++) {
        free(w->threads[i].calls.at);
        free(w->threads[i].figures.at);
    }
    if (w) {
        TT_FREE_EACH(w->threads, w->sessions, w->levels, w->of_site, w->is_listed, w->depths.at, w->paths.at,
                     w->block_paths.at, w->accounts.at);
        tt_map_free(&w->line_at);
        tt_map_free(&w->depth_at);
        tt_map_free(&w->path_at);
    }
    free(w);
    free(p->followed.at);
    free(p->lines.at);
    free(p->figures.at);
    free(p->functions.at);
    tt_owners_free(&p->owners);
    tt_replay_free(&p->replay);
}
