/* The figures of a graph, for all its devices together and for each. */
#include <inttypes.h>

#include "analysis/schedule/answer.h"

#define DEFAULT_LIMIT_NS INT64_C(10000000000)

/* All the selected devices, or one. */
typedef struct {
    uint32_t device;
    bool counted[TT_MOST_DEVICES];
    int64_t bytes[TT_ROLES]; /* Of the nodes' outputs. */
    size_t goal;
    int64_t peak;
    uint32_t peak_at;
} scope;

static scope scope_of(const tt_schedule_answer *a, uint32_t device)
{
    scope s = {.device = device};
    for (uint32_t i = 0; i < TT_MOST_DEVICES; i++)
        s.counted[i] = device == TT_NONE ? a->counted[i] : i == device;
    for (const tt_graph_tensor *t = a->graph.tensors.at; t < TT_END(a->graph.tensors); t++)
        s.bytes[t->role] += tt_is_made(t) && s.counted[t->device] ? t->bytes : 0;
    return s;
}

static int64_t total_of(const scope *s)
{
    return s->bytes[TT_CREATED] + s->bytes[TT_SCRATCH];
}

static bool add_goal(tt_schedule_answer *a, const bool *counted)
{
    if (!TT_PUSH(a->goals, (tt_goal){0}))
        return false;
    tt_goal *goal = &a->goals.at[a->goals.len - 1];
    return tt_dataflow_problem(&a->graph, counted, true, &goal->problem) && tt_layout_init(&goal->best, &goal->problem);
}

static bool search(tt_schedule_answer *a)
{
    tt_goal *all = a->goals.at;
    int64_t given = all->best.peak;
    if (!tt_search(a->goals.at, a->goals.len, a->opts.time_limit_ns ? a->opts.time_limit_ns : DEFAULT_LIMIT_NS,
                   a->query.trace))
        return false;
    for (uint32_t v = 0; all->best.peak == given && v < all->problem.nodes; v++)
        all->best.order[v] = v;
    tt_lay_out(&all->best, &all->problem);
    tt_tidy_order(&all->best, &all->problem);
    double best = (double)all->best.peak, saving = 100 * (1 - best / (double)TT_MAX(given, 1));
    if (all->best.peak > all->floor)
        tt_note(&a->query.notes, TT_NOTE_CANNOT_TELL,
                "not proved within the time limit: the best order found saves %.1f%% of the peak, and the bound is "
                "%.3g%% (%" PRId64 " bytes) below it; --time-limit allows longer",
                saving, 100 * (1 - (double)all->floor / best), all->best.peak - all->floor);
    else if (all->best.peak < given)
        tt_note_with(&a->query.notes, (tt_note_info){.kind = TT_NOTE_FOUND, .unit = "percent", .value = saving},
                     "proved: the best order saves %.1f%% of the peak, and none saves more", saving);
    else if (a->graph.nodes.len)
        tt_note(&a->query.notes, TT_NOTE_CLEAR, "proved: no order has a lower peak than the one that ran");
    return true;
}

bool tt_find_order(tt_schedule_answer *a)
{
    return add_goal(a, a->counted) && search(a);
}

static bool add(tt_schedule_answer *a, const scope *s, const char *name, int64_t bytes, uint32_t node)
{
    return TT_PUSH(a->metrics, (tt_metric){name, s->device, bytes, -1, bytes ? node : TT_NONE});
}

static bool add_measured(tt_schedule_answer *a, const scope *s)
{
    tt_measured m = tt_measure_step(&a->step, s->counted);
    int64_t scratch = 0;
    for (const tt_graph_tensor *t = a->graph.tensors.at; t < TT_END(a->graph.tensors); t++)
        scratch += t->role == TT_SCRATCH && t->maker == s->peak_at && s->counted[t->device] ? t->bytes : 0;
    return add(a, s, "scratch_in_peak", scratch, s->peak_at) && add(a, s, "measured_peak", m.peak, m.node) &&
           add(a, s, "held_past_last_use", m.held, TT_NONE) && add(a, s, "outside_ops", m.outside, TT_NONE) &&
           add(a, s, "not_live_together", s->peak + m.held + m.outside - m.peak, TT_NONE);
}

static bool add_rows(tt_schedule_answer *a, const scope *s)
{
    const tt_goal *goal = &a->goals.at[s->goal];
    tt_goal copying = {0};
    bool ok = tt_dataflow_problem(&a->graph, s->counted, false, &copying.problem) &&
              tt_layout_init(&copying.best, &copying.problem) && add(a, s, "peak", s->peak, s->peak_at) &&
              add(a, s, "peak_without_inplace", copying.best.peak, copying.best.peak_at) &&
              add(a, s, "peak_without_gc", total_of(s), TT_NONE) &&
              add(a, s, "saved_by_views", s->bytes[TT_VIEW], TT_NONE) &&
              add(a, s, "saved_by_inplace", s->bytes[TT_IN_PLACE], TT_NONE) &&
              add(a, s, "min_peak", goal->best.peak, goal->best.order[goal->best.peak_at]) &&
              add(a, s, "min_peak_lower_bound", goal->floor, TT_NONE);
    tt_problem_free(&copying.problem);
    tt_layout_free(&copying.best);
    if (ok)
        a->metrics.at[a->metrics.len - 2].proved = goal->best.peak == goal->floor;
    return ok && (!a->is_recorded || add_measured(a, s));
}

static int by_name(const void *a, const void *b, void *devices)
{
    return strverscmp(tt_intern_get(devices, ((const scope *)a)->device).at,
                      tt_intern_get(devices, ((const scope *)b)->device).at);
}

bool tt_find_metrics(tt_schedule_answer *a)
{
    scope *scopes = calloc(a->graph.devices.items.len + 1, sizeof *scopes);
    if (!scopes)
        return false;
    size_t count = 0;
    scopes[count++] = scope_of(a, TT_NONE);
    for (uint32_t device = 0; device < a->graph.devices.items.len; device++)
        if (a->counted[device])
            scopes[count++] = scope_of(a, device);
    qsort_r(scopes + 1, count - 1, sizeof *scopes, by_name, &a->graph.devices);
    bool ok = true;
    for (scope *s = scopes; ok && s < scopes + count; s++) {
        /* A device that has all the bytes needs no search of its own. */
        s->goal = total_of(s) == total_of(scopes) ? 0 : a->goals.len;
        ok = s->goal < a->goals.len || add_goal(a, s->counted);
        if (ok) {
            s->peak = a->goals.at[s->goal].best.peak;
            s->peak_at = a->goals.at[s->goal].best.peak_at;
        }
    }
    ok = ok && search(a);
    for (const scope *s = scopes; ok && s < scopes + count; s++)
        ok = add_rows(a, s);
    free(scopes);
    return ok;
}
