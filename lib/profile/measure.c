#include "profile/measure.h"

#include "profile/median.h"

/* Steps in a row are not independent, so they are taken in a few long stretches. Bucket 0 is for the others. */
enum { STRETCHES = 16 };

typedef struct {
    double time[STRETCHES], calls[STRETCHES], bytes[STRETCHES];
    uint64_t shapes[STRETCHES];
} series;

typedef struct {
    tt_query query;
    tt_time_profile profile;
    TT_VEC(uint32_t) buckets;
    double steps[STRETCHES];
    size_t stretches;
    TT_VEC(series) by_key;
    series whole;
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
    size_t all = r->query.steps.steps.len, count = 0;
    bool has_steps = all > r->query.steps.sessions.len;
    for (uint32_t i = 0; i < all; i++)
        count += counts(r, i, has_steps);
    if (!has_steps)
        tt_note(&r->query.notes, "with no steps, the whole trace counts as one; --step-marker can cut some");
    if (!TT_EXTEND(r->buckets, all))
        return false;
    r->stretches = TT_MIN(count, has_steps ? STRETCHES : 1);
    for (size_t i = 0, seen = 0; count && i < all; i++) {
        if (!counts(r, (uint32_t)i, has_steps))
            continue;
        size_t stretch = seen++ * r->stretches / count;
        r->buckets.at[i] = (uint32_t)stretch + 1;
        r->steps[stretch]++;
        r->whole.calls[stretch]++;
        r->whole.time[stretch] += (double)(r->query.steps.steps.at[i].end - r->query.steps.steps.at[i].start);
    }
    return true;
}

static tt_measure reduce(const run *r, series *s)
{
    tt_measure m = {.shapes = s->shapes[r->stretches / 2]};
    double steps = 0;
    for (size_t i = 0; i < r->stretches; i++) {
        m.mean += s->time[i];
        steps += r->steps[i];
        s->time[i] /= r->steps[i];
        s->calls[i] /= r->steps[i];
        s->bytes[i] /= r->steps[i];
        m.shapes = s->shapes[i] == m.shapes ? m.shapes : 0; /* They vary within the run, and tell nothing. */
    }
    m.mean /= steps;
    m.calls = tt_median(s->calls, r->stretches);
    m.bytes = tt_median(s->bytes, r->stretches);
    m.median = tt_median(s->time, r->stretches);
    m.noise = 1.25 * tt_scatter(s->time, r->stretches, m.median) / sqrt((double)r->stretches);
    return m;
}

static bool collect(run *r, bool by_device, tt_interner *names, tt_measures *out)
{
    const tt_time_profile *p = &r->profile;
    if (!TT_EXTEND(r->by_key, p->keys.len) || !TT_EXTEND(*out, 1))
        return false;
    out->at[0] = reduce(r, &r->whole);
    for (const tt_profile_row *row = p->rows.at; row < TT_END(p->rows); row++) {
        if (!row->bucket)
            continue;
        series *s = &r->by_key.at[row->key];
        s->time[row->bucket - 1] = (double)(by_device ? row->gpu : row->self);
        s->calls[row->bucket - 1] = (double)row->calls;
        s->bytes[row->bucket - 1] = row->bytes;
        s->shapes[row->bucket - 1] = row->shapes;
    }
    for (uint32_t key = 0; key < p->keys.len; key++) {
        tt_measure m = reduce(r, &r->by_key.at[key]);
        if (!m.mean && !m.calls)
            continue;
        uint32_t name = tt_intern(names, tt_profile_name(p, key));
        if (name == TT_NONE || !TT_EXTEND(*out, (size_t)name + 1))
            return false;
        out->at[name] = name ? m : out->at[0];
    }
    return true;
}

static tt_status measure(run *r, tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, tt_error *err)
{
    const uint64_t timed = TT_KIND_BIT(TT_EV_OP) | TT_KIND_BIT(TT_EV_PHASE) | TT_KIND_BIT(TT_EV_KERNEL) |
                           TT_KIND_BIT(TT_EV_SCOPE) | TT_KIND_BIT(TT_EV_ITER_START);
    TT_TRY(tt_profile_query(&r->query, trace, select, &(tt_observer){0}, tt_totals_flags(opts->by, NULL), err));
    TT_TRY(tt_profile_check(trace, opts->by, opts->clock, err));
    if (tt_trace_has(trace, TT_EV_ALLOC) && !(r->query.kinds & timed))
        return tt_fail(err, TT_NOT_RECORDED, "%s: the trace has no ops or steps to time; --memory compares its memory",
                       trace->sources.at[0]->path);
    TT_NEED(share_out_steps(r), err);
    if (!r->stretches)
        return tt_fail(err, TT_NOT_RECORDED, "%s: nothing is selected to compare; 'tracetool steps' lists the steps",
                       trace->sources.at[0]->path);
    r->profile =
        (tt_time_profile){.query = &r->query, .by = opts->by, .buckets = r->buckets.at, .bucket_steps = r->buckets.len};
    return tt_profile_run(&r->profile, err);
}

tt_status tt_measure_run(tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, bool by_device,
                         tt_interner *names, tt_measures *out, tt_notes *notes, tt_error *err)
{
    run r = {0};
    tt_status status = measure(&r, trace, select, opts, err);
    if (status == TT_OK && !collect(&r, by_device, names, out))
        status = tt_no_memory(err);
    for (size_t i = 0; i < r.query.notes.len; i++)
        tt_note(notes, "%s: %s", trace->sources.at[0]->path, r.query.notes.at[i]);
    tt_profile_free(&r.profile);
    tt_query_close(&r.query);
    free(r.buckets.at);
    free(r.by_key.at);
    return status;
}
