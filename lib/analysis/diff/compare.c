#include "analysis/diff/compare.h"

#include "util/arrays.h"
#include "util/median.h"

enum { LEAST_WITNESSES = 5, RUNS_FOR_STEP = 3 };
/* A significant change of time is at least this ratio, with one run a side and with more. */
static const double least_alone = 1.25, least_repeated = 1.1;
/* It is also at least this share of the step. */
static const double least_share = 0.02;
/* Names with less of the time than this say nothing of the shift. */
static const double witness_share = 0.002;
static const double greatest_drift = 2;

typedef struct {
    tt_comparison *c;
    double *shifts;      /* By run, as logarithms, against the mean of all runs. */
    double scatter;      /* Of the witnesses' ratios around the common shift, as a logarithm. */
    double least_ratio;  /* For one name. */
    double totals[2];    /* The time of all a side's names. */
    double same_work[2]; /* The time of those whose work did not change. */
} judge;

static tt_measure measure_of(const tt_comparison *c, size_t run, size_t name)
{
    return name < c->runs[run].len ? c->runs[run].at[name] : (tt_measure){0};
}

static size_t runs_of(const tt_comparison *c, int side)
{
    return c->first[side + 1] - c->first[side];
}

static tt_measure average(const tt_comparison *c, int side, size_t name)
{
    tt_measure first = measure_of(c, c->first[side], name), sum = {.shapes = first.shapes};
    double count = (double)runs_of(c, side);
    for (size_t run = c->first[side]; run < c->first[side + 1]; run++) {
        tt_measure m = measure_of(c, run, name);
        sum.mean += m.mean;
        sum.median += m.median;
        sum.calls += m.calls;
        sum.bytes += m.bytes;
        sum.bytes_noise = fmax(sum.bytes_noise, m.bytes_noise);
        sum.calls_vary |= m.calls_vary || m.calls != first.calls;
        if (m.shapes != first.shapes)
            sum.shapes = 0;
    }
    sum.mean /= count;
    sum.median /= count;
    sum.calls /= count;
    sum.bytes /= count;
    return sum;
}

static bool differs(double a, double b, double share)
{
    return fabs(a - b) > share * fmax(a, b);
}

/* As against a gap, whose calls depend on the clock, or a row for all that has no name. */
static bool is_work(tt_str name)
{
    return !name.len || name.at[0] != '(';
}

static const char *change_of_work(tt_str name, tt_measure a, tt_measure b)
{
    const double rounding = 1e-9, slight = 0.01, large = 0.1, standard_errors = 6;
    if (!is_work(name))
        return "";
    /* What a few steps call, as those that end an epoch do, depends on which of them were left out as warm-up. */
    const double least_varying_calls = 0.1;
    bool calls_vary = a.calls_vary || b.calls_vary;
    if (differs(a.calls, b.calls, calls_vary ? slight : rounding))
        return calls_vary && fabs(a.calls - b.calls) < least_varying_calls ? "" : "calls";
    if (a.shapes && b.shapes && a.shapes != b.shapes)
        return "shapes";
    if (a.shapes && b.shapes)
        return differs(a.bytes, b.bytes, slight) ? "bytes" : "";
    /* Shapes vary from step to step, as with padding to the longest. One side may also have none recorded. */
    bool is_beyond_noise = fabs(a.bytes - b.bytes) > standard_errors * hypot(a.bytes_noise, b.bytes_noise);
    return a.bytes && b.bytes && is_beyond_noise && differs(a.bytes, b.bytes, large) ? "bytes" : "";
}

/* Whether a name's time says how fast the machine was: it did the same work in every run. */
static bool is_witness(const judge *j, uint32_t name)
{
    const double alike = 0.05;
    const tt_comparison *c = j->c;
    tt_measure a = average(c, 0, name), b = average(c, 1, name);
    tt_str text = tt_intern_get(c->names, name);
    if (!is_work(text) || *change_of_work(text, a, b) || differs(a.bytes, b.bytes, alike))
        return false;
    for (size_t run = 0; run < c->first[2]; run++)
        if (measure_of(c, run, name).median <= witness_share * j->totals[run >= c->first[1]])
            return false;
    return true;
}

static double mean_logarithm(const tt_comparison *c, size_t from, size_t to, uint32_t name)
{
    double sum = 0;
    for (size_t run = from; run < to; run++)
        sum += log(measure_of(c, run, name).median);
    return sum / (double)(to - from);
}

/* Each witness has one vote, however large, so that a slowed op cannot pass for the shift. */
static void vote_on_shifts(judge *j, const uint32_t *witnesses, size_t count, double *votes)
{
    tt_comparison *c = j->c;
    for (size_t i = 0; i < count; i++)
        votes[i] =
            mean_logarithm(c, c->first[1], c->first[2], witnesses[i]) - mean_logarithm(c, 0, c->first[1], witnesses[i]);
    double common = tt_median(votes, count);
    c->shift = exp(common);
    j->scatter = tt_scatter(votes, count, common);
    for (size_t run = 0; run < c->first[2]; run++) {
        for (size_t i = 0; i < count; i++)
            votes[i] = mean_logarithm(c, run, run + 1, witnesses[i]) - mean_logarithm(c, 0, c->first[2], witnesses[i]);
        j->shifts[run] = tt_median(votes, count);
    }
}

static bool find_shifts(judge *j)
{
    tt_comparison *c = j->c;
    size_t names = c->names->items.len, count = 0;
    uint32_t *witnesses = malloc(names * sizeof *witnesses);
    double *votes = malloc(names * sizeof *votes);
    bool ok = witnesses && votes;
    for (uint32_t name = TT_WHOLE_STEP + 1; ok && !c->is_sampled && name < names; name++)
        if (is_witness(j, name))
            witnesses[count++] = name;
    c->shift = 1;
    c->has_shift = count >= LEAST_WITNESSES;
    if (c->has_shift)
        vote_on_shifts(j, witnesses, count, votes);
    TT_FREE_EACH(witnesses, votes);
    return ok;
}

/* Whether every run of one side is clearly slower than every run of the other. `shifts` may be NULL. */
static bool sides_are_apart(const tt_comparison *c, size_t name, const double *shifts, double least_ratio,
                            double least_change)
{
    double low[2] = {INFINITY, INFINITY}, high[2] = {0, 0};
    for (size_t run = 0; run < c->first[2]; run++) {
        tt_measure m = measure_of(c, run, name);
        double scale = shifts ? exp(-shifts[run]) : 1;
        int side = run >= c->first[1];
        low[side] = fmin(low[side], (m.median - 2 * m.noise) * scale);
        high[side] = fmax(high[side], (m.median + 2 * m.noise) * scale);
    }
    for (int slow = 0; slow < 2; slow++)
        if (low[slow] > high[!slow] * least_ratio && low[slow] - high[!slow] > least_change)
            return true;
    return false;
}

/* Time that has only gone from one line to another may be no more than where the samples fell. */
static bool shows_in_total(const judge *j, const tt_change *change)
{
    /* The time in ops shows how far the runs have drifted. */
    double in_a = j->c->step.sides[0].mean - j->totals[0], in_b = j->c->step.sides[1].mean - j->totals[1];
    double drift = in_a > 0 && in_b > 0 ? in_b / in_a : 1;
    double ratio = fmax(j->totals[1], 1) / fmax(j->totals[0], 1);
    double moved = j->totals[1] - j->totals[0], own = change->adjusted;
    bool is_clear = moved > 0 ? ratio > j->least_ratio * fmax(drift, 1) : ratio * j->least_ratio < fmin(drift, 1);
    return is_clear && own * moved > 0 && fabs(own) < 2 * fabs(moved) && fabs(own) > fabs(moved) / 4;
}

/* With too few names for a common shift, the rest of the unchanged work has to show how far the runs drifted. */
static bool stands_out_from_the_rest(const judge *j, uint32_t name, const tt_change *change)
{
    if (sides_are_apart(j->c, name, NULL, greatest_drift, 0))
        return true;
    double own[2], rest[2];
    for (int side = 0; side < 2; side++) {
        own[side] = change->sides[side].median;
        rest[side] = j->same_work[side] - own[side];
        if (rest[side] <= least_share * j->totals[side])
            return false;
    }
    return own[1] * rest[0] > own[0] * rest[1] * j->least_ratio || own[0] * rest[1] > own[1] * rest[0] * j->least_ratio;
}

static bool has_moved(const judge *j, uint32_t name, const tt_change *change)
{
    double least_change = least_share * sqrt(j->totals[0] * j->totals[1]);
    /* One that has not moved has not got faster because the others got slower. */
    if (!sides_are_apart(j->c, name, j->shifts, j->least_ratio, least_change) ||
        !sides_are_apart(j->c, name, NULL, least_repeated, 0))
        return false;
    if (j->c->is_sampled)
        return shows_in_total(j, change);
    return j->c->has_shift || j->c->has_enough_runs || *change->changed || stands_out_from_the_rest(j, name, change);
}

static double less_shift(const tt_comparison *c, double a, double b)
{
    return b / sqrt(c->shift) - a * sqrt(c->shift);
}

static int largest_first(const void *a, const void *b)
{
    const tt_change *x = a, *y = b;
    int order = TT_ORDER(round(fabs(y->adjusted)), round(fabs(x->adjusted)));
    return order ? order : tt_str_compare(x->name, y->name);
}

/* `explained` gets the part of the step's change that the names account for. */
static bool judge_names(judge *j, double *explained)
{
    tt_comparison *c = j->c;
    double reworked[2] = {0}; /* The time of the names whose work changed. */
    double of_reworked = 0;   /* What those of them add that have not moved on their own. */
    for (uint32_t name = TT_WHOLE_STEP + 1; name < c->names->items.len; name++) {
        tt_measure a = average(c, 0, name), b = average(c, 1, name);
        if (!a.mean && !a.calls && !b.mean && !b.calls)
            continue; /* Only a kind that is left out has it. */
        tt_change change = {.name = tt_intern_get(c->names, name), .sides = {a, b}};
        change.adjusted = less_shift(c, a.mean, b.mean);
        change.changed = change_of_work(change.name, a, b);
        bool moved = has_moved(j, name, &change);
        change.significant = moved || *change.changed;
        if (moved)
            *explained += change.adjusted;
        else if (*change.changed)
            of_reworked += change.adjusted;
        if (*change.changed) {
            reworked[0] += a.median;
            reworked[1] += b.median;
        }
        if (!TT_PUSH(c->changes, change))
            return false;
    }
    /* Other work need not take other time, so together they must have moved by more than a drift would move them. */
    double least_ratio = c->has_shift ? least_repeated : j->least_ratio, expected = reworked[0] * c->shift;
    if (reworked[1] > expected * least_ratio || expected > reworked[1] * least_ratio)
        *explained += of_reworked;
    TT_SORT(c->changes, largest_first);
    return true;
}

static void judge_step(tt_comparison *c, double explained)
{
    double a = c->step.sides[0].mean, b = c->step.sides[1].mean, least_change = least_share * sqrt(a * b);
    double drift = c->has_enough_runs ? least_repeated : greatest_drift;
    bool is_beyond_drift = sides_are_apart(c, TT_WHOLE_STEP, NULL, drift, 0);
    bool is_explained = fabs(explained) > least_change && (explained > 0) == (b > a);
    c->step_is_same = fabs(b - a) <= least_change;
    c->step.significant = !c->step_is_same && (is_beyond_drift || is_explained);
    c->shift_is_significant = is_beyond_drift && fabs(log(c->shift)) > log(drift);
}

static void add_up_names(judge *j)
{
    for (uint32_t name = TT_WHOLE_STEP + 1; name < j->c->names->items.len; name++) {
        tt_measure sides[2] = {average(j->c, 0, name), average(j->c, 1, name)};
        bool is_same = !*change_of_work(tt_intern_get(j->c->names, name), sides[0], sides[1]);
        for (int side = 0; side < 2; side++) {
            /* A gap that few steps have is still part of the time between ops. */
            j->totals[side] += j->c->is_sampled ? sides[side].mean : sides[side].median;
            j->same_work[side] += is_same ? sides[side].median : 0;
        }
    }
}

bool tt_compare_sides(tt_comparison *c)
{
    judge j = {.c = c, .shifts = calloc(c->first[2], sizeof *j.shifts)};
    size_t runs = TT_MIN(runs_of(c, 0), runs_of(c, 1));
    c->has_enough_runs = runs >= RUNS_FOR_STEP;
    c->step = (tt_change){.name = tt_intern_get(c->names, TT_WHOLE_STEP),
                          .changed = "",
                          .sides = {average(c, 0, TT_WHOLE_STEP), average(c, 1, TT_WHOLE_STEP)}};
    add_up_names(&j);
    double explained = 0;
    bool ok = j.shifts && find_shifts(&j);
    j.least_ratio = runs > 1 ? least_repeated : fmax(least_alone, exp(4 * j.scatter));
    ok = ok && judge_names(&j, &explained);
    if (ok)
        judge_step(c, explained);
    free(j.shifts);
    return ok;
}
