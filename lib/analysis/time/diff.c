/* Two sides, name by name. Whole runs drift, and each op a little on its own, so a change has to stand out from both.
 */
#include "analysis/time/mix.h"
#include "util/arrays.h"
#include "util/median.h"

enum { STEP = 0, LEAST_FOR_SHIFT = 5, RUNS_FOR_STEP = 3 };
/* A significant change of time is at least this ratio, with one run a side and with more; and this share of the step.
 */
static const double least_alone = 1.25, least_repeated = 1.1, least_share = 0.02;
/* Names with less of the time than this say nothing of the shift. A shift beyond the second is no drift. */
static const double witness_share = 0.002, greatest_drift = 2;

static const tt_column columns[] = {
    TT_TEXT_COLUMN("name"),
    TT_NS_COLUMN("a_ns"),
    TT_NS_COLUMN("b_ns"),
    TT_NS_COLUMN("delta_ns"),
    {"ratio", TT_TYPE_REAL, TT_HINT_ROUGH},
    TT_INT_COLUMN("significant"),
    TT_REAL_COLUMN("a_calls"),
    TT_REAL_COLUMN("b_calls"),
    TT_BYTES_COLUMN("a_bytes"),
    TT_BYTES_COLUMN("b_bytes"),
    TT_TEXT_COLUMN("changed"),
};

typedef struct {
    tt_measures measures;
    double shift, scatter; /* Against the first run, in logarithms. */
} run;

typedef struct {
    tt_str name;
    tt_measure sides[2];
    double expected; /* B's time if only the shift had moved it. */
    bool significant;
    const char *changed;
} change;

typedef struct {
    tt_query query; /* For the table's settings and its notes. */
    tt_interner names, kinds;
    TT_VEC(tt_measured_run) measured;
    TT_VEC(run) runs;
    size_t first[3]; /* Of each side, and the end. */
    bool is_sampled; /* The names are gaps', which samples share out differently in each run. */
    TT_VEC(change) changes;
    size_t next;
} diff;

static tt_measure measure_of(const run *r, size_t name)
{
    return name < r->measures.len ? r->measures.at[name] : (tt_measure){0};
}

static double time_in(const run *r)
{
    double total = 0;
    for (size_t name = STEP + 1; name < r->measures.len; name++)
        total += r->measures.at[name].median;
    return total;
}

/* Each name has one vote, however large, so that a slowed op cannot pass for the shift. */
static void find_shift(const run *base, run *r, double *ratios)
{
    size_t count = 0;
    double least = witness_share * time_in(base);
    for (size_t name = STEP + 1; name < base->measures.len; name++) {
        tt_measure a = base->measures.at[name], b = measure_of(r, name);
        if (a.median > least && b.median > 0 && a.calls == b.calls)
            ratios[count++] = log(b.median / a.median);
    }
    if (count >= LEAST_FOR_SHIFT) {
        r->shift = tt_median(ratios, count);
        r->scatter = tt_scatter(ratios, count, r->shift);
    }
}

static tt_measure average(const diff *d, int side, size_t name)
{
    double count = (double)(d->first[side + 1] - d->first[side]);
    tt_measure sum = {.shapes = measure_of(&d->runs.at[d->first[side]], name).shapes};
    for (const run *r = d->runs.at + d->first[side]; r < d->runs.at + d->first[side + 1]; r++) {
        tt_measure m = measure_of(r, name);
        sum = (tt_measure){
            sum.mean + m.mean, 0, 0, sum.calls + m.calls, sum.bytes + m.bytes, m.shapes == sum.shapes ? m.shapes : 0};
    }
    return (tt_measure){sum.mean / count, 0, 0, sum.calls / count, sum.bytes / count, sum.shapes};
}

/* Whether every run of one side is clearly slower than every run of the other. */
static bool sides_are_apart(const diff *d, size_t name, bool less_shift, double least_ratio, double least_change)
{
    double low[2] = {INFINITY, INFINITY}, high[2] = {0, 0};
    for (size_t i = 0; i < d->runs.len; i++) {
        const run *r = &d->runs.at[i];
        tt_measure m = measure_of(r, name);
        double scale = less_shift ? exp(-r->shift) : 1;
        int side = i >= d->first[1];
        low[side] = TT_MIN(low[side], (m.median - 2 * m.noise) * scale);
        high[side] = TT_MAX(high[side], (m.median + 2 * m.noise) * scale);
    }
    for (int slow = 0; slow < 2; slow++)
        if (low[slow] > high[!slow] * least_ratio && low[slow] - high[!slow] > least_change)
            return true;
    return false;
}

static bool differs(double a, double b)
{
    return fabs(a - b) > 0.01 * TT_MAX(a, b);
}

/* What has no noise. The number of gaps depends on the clock. */
static const char *exact_change(tt_str name, tt_measure a, tt_measure b)
{
    if (name.len && name.at[0] == '(')
        return "";
    if (differs(a.calls, b.calls))
        return "calls";
    if (a.shapes && b.shapes && a.shapes != b.shapes)
        return "shapes";
    return a.shapes && b.shapes && differs(a.bytes, b.bytes) ? "bytes" : "";
}

static int largest_first(const void *a, const void *b)
{
    const change *x = a, *y = b;
    int order = TT_ORDER(fabs(y->sides[1].mean - y->expected), fabs(x->sides[1].mean - x->expected));
    return order ? order : tt_str_compare(x->name, y->name);
}

static double mean_shift(const diff *d, int side)
{
    double sum = 0;
    for (size_t i = d->first[side]; i < d->first[side + 1]; i++)
        sum += exp(d->runs.at[i].shift);
    return sum / (double)(d->first[side + 1] - d->first[side]);
}

static bool add_totals(diff *d, double shift, double explained, size_t runs)
{
    tt_measure a = average(d, 0, STEP), b = average(d, 1, STEP);
    double drift = runs >= RUNS_FOR_STEP ? least_repeated : greatest_drift;
    bool is_beyond_drift = sides_are_apart(d, STEP, false, drift, 0);
    bool is_explained = fabs(explained) > least_share * a.mean && (explained > 0) == (b.mean > a.mean);
    change common = {TT_STR("(common shift)"),
                     {{.mean = a.mean}, {.mean = a.mean * shift}},
                     a.mean,
                     is_beyond_drift && fabs(log(shift)) > log(drift),
                     ""};
    return TT_PUSH(d->changes, common) &&
           TT_PUSH(d->changes, (change){TT_STR("(step)"), {a, b}, a.mean, is_beyond_drift || is_explained, ""});
}

/* Time that has only gone from one line to another may be no more than where the samples fell. */
static bool shows_in_total(const double totals[2], double drift, const change *c, double least_ratio)
{
    double ratio = fmax(totals[1], 1) / fmax(totals[0], 1);
    double moved = totals[1] - totals[0], own = c->sides[1].mean - c->expected;
    bool is_clear = moved > 0 ? ratio > least_ratio * fmax(drift, 1) : ratio * least_ratio < fmin(drift, 1);
    return is_clear && own * moved > 0 && fabs(own) < 2 * fabs(moved) && fabs(own) > fabs(moved) / 4;
}

static bool compare(diff *d)
{
    double *ratios = malloc(d->names.items.len * sizeof *ratios), scatter = 0, explained = 0;
    for (run *r = d->runs.at + 1; ratios && !d->is_sampled && r < TT_END(d->runs); r++) {
        find_shift(d->runs.at, r, ratios);
        scatter += r->scatter / (double)(d->runs.len - 1);
    }
    free(ratios);
    size_t runs = TT_MIN(d->first[1], d->first[2] - d->first[1]);
    double shift = mean_shift(d, 1) / mean_shift(d, 0), least_change = least_share * time_in(d->runs.at);
    double least_ratio = runs > 1 ? least_repeated : TT_MAX(least_alone, exp(4 * scatter));
    double totals[2] = {0};
    for (size_t name = STEP + 1; d->is_sampled && name < d->names.items.len; name++)
        for (int side = 0; side < 2; side++)
            totals[side] += average(d, side, name).mean;
    /* The time in ops shows how far the runs have drifted. */
    double in_a = average(d, 0, STEP).mean - totals[0], in_b = average(d, 1, STEP).mean - totals[1];
    double drift = in_a > 0 && in_b > 0 ? in_b / in_a : 1;
    for (uint32_t name = STEP + 1; ratios && name < d->names.items.len; name++) {
        change c = {tt_intern_get(&d->names, name), {average(d, 0, name), average(d, 1, name)}, 0, false, NULL};
        if (!c.sides[0].mean && !c.sides[0].calls && !c.sides[1].mean && !c.sides[1].calls)
            continue; /* Only a kind that is left out has it. */
        c.expected = c.sides[0].mean * shift;
        c.changed = exact_change(c.name, c.sides[0], c.sides[1]);
        /* One that has not moved has not got faster because the others got slower. */
        bool has_moved = sides_are_apart(d, name, true, least_ratio, least_change) &&
                         sides_are_apart(d, name, false, least_repeated, 0) &&
                         (!d->is_sampled || shows_in_total(totals, drift, &c, least_ratio));
        c.significant = has_moved || *c.changed;
        explained += c.significant ? c.sides[1].mean - c.expected : 0;
        if (!TT_PUSH(d->changes, c))
            return false;
    }
    TT_SORT(d->changes, largest_first);
    return ratios && add_totals(d, shift, explained, runs);
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    (void)err;
    diff *d = state;
    for (; d->next < d->changes.len && !tt_table_full(table); d->next++) {
        const change *c = &d->changes.at[d->next];
        tt_put_text(table, c->name);
        tt_put_int(table, llround(c->sides[0].mean));
        tt_put_int(table, llround(c->sides[1].mean));
        tt_put_int(table, llround(c->sides[1].mean - c->expected));
        tt_put_real_if(table, c->expected > 0, c->sides[1].mean / c->expected);
        tt_put_int(table, c->significant);
        tt_put_real(table, c->sides[0].calls);
        tt_put_real(table, c->sides[1].calls);
        for (int side = 0; side < 2; side++)
            tt_put_int_if(table, c->sides[0].bytes || c->sides[1].bytes, llround(TT_MIN(c->sides[side].bytes, 0x1p62)));
        tt_put_text(table, tt_cstr(c->changed));
        tt_row_end(table);
    }
    return TT_OK;
}

/* The last change is the whole step's. */
static double ratio_of_steps(const diff *d)
{
    const change *step = &d->changes.at[d->changes.len - 1];
    return step->sides[0].mean > 0 ? step->sides[1].mean / step->sides[0].mean : 1;
}

static tt_status gather(diff *d, const tt_side sides[2], const tt_select *select, const tt_diff_opts *given,
                        tt_error *err)
{
    tt_diff_opts opts;
    TT_TRY(tt_take_options(&opts, sizeof opts, given, err));
    if ((unsigned)opts.by > TT_BY_GAP || (unsigned)opts.clock > TT_CLOCK_DEVICE || !sides[0].count || !sides[1].count)
        return tt_fail(err, TT_BAD_ARGUMENT, "a side has no run, or `by` or `clock` has no such value");
    d->query.trace = sides[0].runs[0];
    bool by_device = opts.by != TT_BY_GAP;
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < sides[side].count; i++) {
            by_device &= tt_goes_by_device(sides[side].runs[i], opts.clock);
            d->is_sampled |= opts.by == TT_BY_GAP && tt_trace_has(sides[side].runs[i], TT_EV_SAMPLE);
        }
    TT_NEED(tt_intern(&d->names, TT_STR("(step)")) == STEP, err);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < sides[side].count; i++) {
            TT_NEED(TT_PUSH(d->runs, (run){0}) && TT_PUSH(d->measured, (tt_measured_run){0}), err);
            TT_TRY(tt_measure_run(sides[side].runs[i], select, &opts, by_device, &d->names, &d->kinds,
                                  &d->measured.at[d->measured.len - 1], &d->query.notes, err));
        }
        d->first[side + 1] = d->runs.len;
    }
    tt_weigh_kinds(d->measured.at, d->measured.len, d->first[1], &d->kinds, &d->query.notes);
    for (size_t i = 0; i < d->runs.len; i++)
        TT_NEED(tt_mix_kinds(&d->measured.at[i], &d->runs.at[i].measures), err);
    TT_NEED(compare(d), err);
    const change *step = &d->changes.at[d->changes.len - 1];
    double ratio = ratio_of_steps(d);
    if (by_device)
        tt_note(&d->query.notes, TT_NOTE_REMARK, "ops are compared by device time; --clock host goes by the host's");
    tt_note_with(
        &d->query.notes,
        (tt_note_info){.kind = step->significant ? TT_NOTE_FOUND : TT_NOTE_CLEAR, .unit = "ratio", .value = ratio},
        "B's step is %.1f%% %s than A's, which is %s", 100 * fabs(ratio - 1), ratio < 1 ? "shorter" : "longer",
        step->significant ? "significant" : "no more than runs drift; several runs a side tell more");
    return TT_OK;
}

static void release(void *state)
{
    diff *d = state;
    tt_query_close(&d->query);
    for (size_t i = 0; i < d->runs.len; i++)
        free(d->runs.at[i].measures.at);
    for (size_t i = 0; i < d->measured.len; i++)
        tt_measured_run_free(&d->measured.at[i]);
    free(d->measured.at);
    tt_interner_free(&d->kinds);
    free(d->runs.at);
    free(d->changes.at);
    tt_interner_free(&d->names);
    free(d);
}

tt_status tt_diff(tt_side a, tt_side b, const tt_select *select, const tt_diff_opts *opts, double *step_ratio,
                  tt_table **out, tt_error *err)
{
    *out = NULL;
    diff *d = calloc(1, sizeof *d);
    TT_NEED(d, err);
    tt_status status = gather(d, (const tt_side[]){a, b}, select, opts, err);
    if (status == TT_OK && step_ratio)
        *step_ratio = ratio_of_steps(d);
    return tt_query_table(&d->query, status, columns, TT_COUNT(columns), (tt_row_source){fill, release, d}, out, err);
}
