#include "analysis/diff/measure.h"

#include "util/median.h"

/* Steps in a row are not independent, so each kind's are taken in a few long stretches. Bucket 0 is for the others.
 */
enum { STRETCHES = 16, STRETCHES_FOR_NOISE = 8 };

typedef struct {
    double time[STRETCHES], calls[STRETCHES], bytes[STRETCHES];
    uint64_t shapes[STRETCHES];
} series;

typedef struct {
    unsigned kind;
    uint32_t piece; /* Of its latest step. */
    size_t count, seen, stretches;
    double steps[STRETCHES], ops;
    series whole;
} group;

typedef struct {
    tt_query query;
    tt_time_profile profile;
    TT_VEC(uint32_t) buckets;
    TT_VEC(group) groups;
    TT_VEC(series) by_key;
} run;

static bool counts(const run *r, uint32_t index, bool has_steps)
{
    const tt_step *step = tt_query_step(&r->query, index);
    return step->numbered == has_steps && step->start <= step->end && tt_keeps_step(&r->query, index) &&
           step->end >= r->query.selection.from && step->start <= r->query.selection.to;
}

/* A trace without steps is one. */
static bool share_out_steps(run *r)
{
    size_t all = r->query.steps.steps.len, place[TT_NO_KIND + 1] = {0}; /* Of a kind's group, plus one. */
    bool has_steps = all > r->query.steps.sessions.len;
    for (uint32_t i = 0; i < all; i++) {
        unsigned kind = r->query.steps.steps.at[i].kind;
        if (!counts(r, i, has_steps))
            continue;
        if (!place[kind] && !TT_PUSH(r->groups, (group){.kind = kind}))
            return false;
        if (!place[kind])
            place[kind] = r->groups.len;
        r->groups.at[place[kind] - 1].count++;
    }
    if (!has_steps)
        tt_note(&r->query.notes, TT_NOTE_REMARK,
                "with no steps, the whole trace counts as one; --step-marker can cut some");
    if (!TT_EXTEND(r->buckets, all))
        return false;
    for (size_t i = 0; r->groups.len && i < all; i++) {
        const tt_step *step = &r->query.steps.steps.at[i];
        if (!counts(r, (uint32_t)i, has_steps))
            continue;
        group *g = &r->groups.at[place[step->kind] - 1];
        size_t due = g->seen++ * TT_MIN(g->count, has_steps ? STRETCHES : 1) / g->count;
        g->stretches += due >= g->stretches && (!step->piece || step->piece != g->piece);
        g->piece = step->piece;
        size_t stretch = g->stretches - 1;
        r->buckets.at[i] = (uint32_t)((place[step->kind] - 1) * STRETCHES + stretch + 1);
        g->steps[stretch] += (double)tt_steps_in(step);
        g->ops += step->ops;
        g->whole.calls[stretch] += (double)tt_steps_in(step);
        g->whole.time[stretch] += (double)tt_time_in(step);
    }
    return true;
}

static double standard_error(double *values, size_t count, double median)
{
    return 1.25 * tt_scatter(values, count, median) / sqrt((double)count);
}

static tt_measure reduce(const group *r, series *s)
{
    tt_measure m = {.shapes = s->shapes[r->stretches / 2]};
    double steps = 0;
    for (size_t i = 0; i < r->stretches; i++) {
        m.mean += s->time[i];
        steps += r->steps[i];
        s->time[i] /= r->steps[i];
        s->calls[i] /= r->steps[i];
        s->bytes[i] /= r->steps[i];
        m.calls_vary |= s->calls[i] != s->calls[0];
        if (s->shapes[i] != m.shapes) /* They vary within the run, and tell nothing. */
            m.shapes = 0;
    }
    m.mean /= steps;
    m.calls = tt_median(s->calls, r->stretches);
    m.bytes = tt_median(s->bytes, r->stretches);
    m.median = tt_median(s->time, r->stretches);
    m.noise = standard_error(s->time, r->stretches, m.median);
    m.bytes_noise = r->stretches < STRETCHES_FOR_NOISE ? INFINITY : standard_error(s->bytes, r->stretches, m.bytes);
    return m;
}

static bool collect(run *r, group *g, bool by_device, tt_interner *names, tt_measures *out)
{
    const tt_time_profile *p = &r->profile;
    r->by_key.len = 0;
    if (!TT_EXTEND(r->by_key, p->keys.len) || !TT_EXTEND(*out, 1))
        return false;
    out->at[0] = reduce(g, &g->whole);
    for (const tt_profile_row *row = p->rows.at; row < TT_END(p->rows); row++) {
        size_t stretch = row->bucket - 1 - (size_t)(g - r->groups.at) * STRETCHES;
        if (!row->bucket || stretch >= STRETCHES)
            continue;
        series *s = &r->by_key.at[row->key];
        s->time[stretch] = (double)(by_device ? row->gpu : row->self);
        s->calls[stretch] = (double)row->calls;
        s->bytes[stretch] = row->bytes;
        s->shapes[stretch] = row->shapes;
    }
    for (uint32_t key = 0; key < p->keys.len; key++) {
        tt_measure m = reduce(g, &r->by_key.at[key]);
        if (!m.mean && !m.calls)
            continue;
        uint32_t name = tt_intern(names, tt_profile_name(p, key));
        if (name == TT_NONE || !TT_EXTEND(*out, (size_t)name + 1))
            return false;
        out->at[name] = name ? m : out->at[0];
    }
    return true;
}

static bool collect_kinds(run *r, bool by_device, tt_interner *names, tt_interner *kinds, tt_measured_run *out)
{
    const tt_step_table *table = &r->query.steps;
    for (group *g = r->groups.at; g < TT_END(r->groups); g++) {
        unsigned family = g->kind == TT_NO_KIND ? TT_NO_KIND : table->families.at[g->kind];
        tt_measured_kind kind = {.steps = (double)g->count, .ops = g->ops / (double)g->count};
        kind.name = tt_intern(kinds, tt_kind_name(table, g->kind));
        kind.family = tt_intern(kinds, tt_kind_name(table, family));
        if (kind.name == TT_NONE || kind.family == TT_NONE || !TT_PUSH(out->kinds, kind) ||
            !collect(r, g, by_device, names, &out->kinds.at[out->kinds.len - 1].measures))
            return false;
    }
    return true;
}

static tt_status measure(run *r, tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, tt_error *err)
{
    const uint64_t timed = TT_KIND_BIT(TT_EV_OP) | TT_KIND_BIT(TT_EV_PHASE) | TT_KIND_BIT(TT_EV_KERNEL) |
                           TT_KIND_BIT(TT_EV_SCOPE) | TT_KIND_BIT(TT_EV_ITER_START);
    TT_TRY(tt_query_open(&r->query, trace, select, TT_QUERY_TIMED | TT_QUERY_SURVEY | tt_totals_flags(opts->by, NULL),
                         err));
    TT_TRY(tt_query_choose_steps(&r->query, NULL, err));
    TT_TRY(tt_profile_check(trace, opts->by, opts->clock, err));
    if (tt_trace_has(trace, TT_EV_ALLOC) && !(r->query.kinds & timed))
        return tt_fail_in(err, TT_NOT_RECORDED, trace->sources.at[0]->path,
                          "the trace has no ops or steps to time; --memory compares its memory");
    TT_NEED(share_out_steps(r), err);
    if (!r->groups.len)
        return tt_fail_in(err, TT_NOT_RECORDED, trace->sources.at[0]->path,
                          "nothing is selected to compare; 'tracetool steps' lists the steps");
    r->profile =
        (tt_time_profile){.query = &r->query, .by = opts->by, .buckets = r->buckets.at, .bucket_steps = r->buckets.len};
    return tt_profile_run(&r->profile, err);
}

tt_status tt_measure_run(tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, bool by_device,
                         tt_interner *names, tt_interner *kinds, tt_measured_run *out, tt_notes *notes, tt_error *err)
{
    run r = {0};
    out->path = trace->sources.at[0]->path;
    tt_status status = measure(&r, trace, select, opts, err);
    if (status == TT_OK && !collect_kinds(&r, by_device, names, kinds, out))
        status = tt_no_memory(err);
    tt_notes_copy(notes, trace->sources.at[0]->path, &r.query.notes);
    tt_profile_free(&r.profile);
    tt_query_close(&r.query);
    free(r.buckets.at);
    free(r.groups.at);
    free(r.by_key.at);
    return status;
}

void tt_measured_run_free(tt_measured_run *measured)
{
    for (size_t i = 0; i < measured->kinds.len; i++)
        free(measured->kinds.at[i].measures.at);
    free(measured->kinds.at);
}
