/* Judges a window's steps as they come: the first, the slow, new peaks of memory, those asked for, and a sample. */
#include "retention/thinner.h"

enum { FIRST_STEPS = 10, REMEMBERED = 256, MOST_SLOW = 8 };
/* `outliers` takes nothing below this ratio to the median. */
static const double slow_ratio = 1.3;

static int64_t length_of(const tt_range_step *row)
{
    return row->step.end - row->step.start;
}

/* Also for the steps on either side, which may be in other windows. */
static tt_retention_request request_around(tt_retention_request_kind kind, int64_t rank, const tt_range *r,
                                           size_t index, int64_t usual)
{
    const tt_step *step = &r->steps.at[index].step;
    int64_t from = index ? r->steps.at[index - 1].step.start : step->start - TT_MIN(usual, TT_TIME_LIMIT / 2);
    int64_t to =
        index + 1 < r->steps.len ? r->steps.at[index + 1].step.end : step->end + TT_MIN(usual, TT_TIME_LIMIT / 2);
    tt_step_series steps =
        tt_series_of(step->number - (step->number > INT64_MIN), step->number + (step->number < INT64_MAX));
    return (tt_retention_request){kind, rank, TT_MIN(from, step->start), TT_MAX(to, step->end), steps, false};
}

static tt_retention_request request_for(tt_retention_request_kind kind, int64_t rank, const tt_step *step)
{
    return (tt_retention_request){kind, rank, step->start, step->end, tt_series_of(step->number, step->number), false};
}

static int by_signature(const void *a, const void *b)
{
    const tt_recent_step *x = a, *y = b;
    return x->signature != y->signature ? TT_ORDER(x->signature, y->signature) : TT_ORDER(x->length, y->length);
}

/* The median of the recent steps like these; or if those are rare, of the commonest with the same purpose, or of all.
 * So a step that is slow through extra work is no kind of its own. */
static int64_t usual_length(const tt_recent_step *sorted, size_t count, uint64_t signature)
{
    int64_t usual = 0;
    uint64_t best = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end].signature == sorted[first].signature)
            end++;
        uint64_t size = end - first,
                 is_near = size >= TT_STEPS_OF_A_KIND && sorted[first].signature >> 32 == signature >> 32;
        uint64_t is_own = is_near && sorted[first].signature == signature && size * 10 >= count;
        uint64_t fitness = (is_near + is_own) << 32 | size;
        if (fitness > best)
            usual = sorted[first + (size - 1) / 2].length;
        best = TT_MAX(best, fitness);
    }
    return usual;
}

/* By group. */
static bool find_usual(const tt_kept_stream *s, const tt_range *r, int64_t *usual)
{
    size_t count = s->recent.len;
    tt_recent_step *sorted = malloc((count + 1) * sizeof *sorted);
    if (!sorted)
        return false;
    qsort(memcpy(sorted, s->recent.at, count * sizeof *sorted), count, sizeof *sorted, by_signature);
    for (size_t i = 0; i < r->groups.len; i++)
        usual[i] = usual_length(sorted, count, r->groups.at[i].signature);
    free(sorted);
    return true;
}

static int worst_first(const void *a, const void *b)
{
    return TT_ORDER(((const tt_retention_request *)b)->rank, ((const tt_retention_request *)a)->rank);
}

static bool request_slow(tt_thinner *k, tt_range *r, const int64_t *usual, int64_t *priority)
{
    size_t before = k->requests.len;
    for (size_t i = 0; i < r->steps.len; i++) {
        tt_range_step *row = &r->steps.at[i];
        int64_t median = usual[row->group], excess = length_of(row) - median;
        if ((double)length_of(row) <= slow_ratio * (double)median)
            continue;
        row->is_unusual = true;
        *priority = TT_MAX(*priority, excess);
        if (!TT_PUSH(k->requests, request_around(TT_KEEP_SLOW, excess, r, i, median)))
            return false;
    }
    if (k->requests.len - before > MOST_SLOW) {
        qsort(k->requests.at + before, k->requests.len - before, sizeof *k->requests.at, worst_first);
        k->requests.len = before + MOST_SLOW;
    }
    return true;
}

/* Each device's highest, where that is higher than ever before. */
static bool request_peaks(tt_thinner *k, tt_kept_stream *s, tt_range *r, const int64_t *usual, int64_t *priority)
{
    for (uint32_t device = 0; device < r->texts.items.len; device++) {
        const tt_step_figures *highest = NULL;
        for (const tt_step_figures *m = r->figures.at; m < TT_END(r->figures); m++)
            if (m->name == device && !m->is_amount &&
                (!highest || m->levels[TT_LEVEL_PEAK] > highest->levels[TT_LEVEL_PEAK]))
                highest = m;
        if (!highest)
            continue;
        tt_record_peak peak = {tt_hash(tt_intern_get(&r->texts, device)), 0, 0};
        size_t at = 0;
        while (at < s->peaks.len && s->peaks.at[at].device != peak.device)
            at++;
        if (at == s->peaks.len && !TT_PUSH(s->peaks, peak))
            return false;
        if (highest->levels[TT_LEVEL_PEAK] <= s->peaks.at[at].bytes)
            continue;
        s->peaks.at[at].bytes = highest->levels[TT_LEVEL_PEAK];
        tt_range_step *row = &r->steps.at[highest->step];
        row->is_unusual = true;
        *priority = TT_MAX(*priority, 1);
        if (!TT_PUSH(k->requests,
                     request_around(TT_KEEP_PEAK, s->peaks.at[at].bytes, r, highest->step, usual[row->group])))
            return false;
    }
    return true;
}

static bool note_summits(tt_kept_stream *s, const tt_digest *d)
{
    for (const tt_window_peak *found = d->window_peaks.at; found < TT_END(d->window_peaks); found++) {
        tt_record_peak peak = {found->account, found->bytes, found->time};
        size_t at = 0;
        while (at < s->window_peaks.len && s->window_peaks.at[at].device != peak.device)
            at++;
        if (at == s->window_peaks.len && peak.bytes && !TT_PUSH(s->window_peaks, peak))
            return false;
        if (at < s->window_peaks.len && peak.bytes > s->window_peaks.at[at].bytes)
            s->window_peaks.at[at] = peak;
    }
    return true;
}

/* A program's request for many steps is split into several, so that its start is kept if not all of it can be. */
static bool request_asked(tt_thinner *k, tt_kept_stream *s, const tt_digest *d)
{
    const tt_keep_request *request = d->requests.at;
    bool goes_on = false;
    for (const tt_range_step *row = d->range.steps.at;; row++) {
        bool is_past = row == TT_END(d->range.steps);
        for (; request < TT_END(d->requests) && (is_past || request->time <= row->step.start); request++) {
            s->asked_steps = TT_MAX(s->asked_steps, request->steps);
            s->asked_from = request->time;
            goes_on = false;
        }
        if (is_past)
            return true;
        bool is_asked = row->step.started ? s->asked_steps > 0 : row->step.number == s->asked_step && s->asked_from;
        if (is_asked && goes_on) {
            TT_END(k->requests)[-1].to = row->step.end;
            tt_series_add(&TT_END(k->requests)[-1].steps, tt_series_of(row->step.number, row->step.number));
        } else if (is_asked &&
                   !TT_PUSH(k->requests, request_for(TT_KEEP_ASKED, s->asked_from - (int64_t)s->windows, &row->step))) {
            return false;
        }
        goes_on = is_asked;
        if (is_asked && row->step.started)
            s->asked_steps--;
        if (is_asked)
            s->asked_step = row->step.number;
    }
}

static int64_t roundness(uint64_t number)
{
    return number ? __builtin_ctzll(number) : 64;
}

/* The rounder a step's number, the longer it is kept: so what stays is one step in N, for a power of two N. */
static bool request_first_and_sample(tt_thinner *k, const tt_kept_stream *s, const tt_range *r)
{
    const tt_step *sample = NULL;
    if (!s->steps && (r->steps.len || !s->windows) && (!k->has_steps || r->steps.len) &&
        !TT_PUSH(k->requests,
                 (tt_retention_request){TT_KEEP_FIRST, -FIRST_STEPS, INT64_MIN,
                                        r->steps.len ? r->steps.at[0].step.start : r->from, TT_NO_SERIES, false}))
        return false;
    for (size_t i = 0; i < r->steps.len; i++) {
        const tt_step *step = &r->steps.at[i].step;
        if (s->steps + i < FIRST_STEPS &&
            !TT_PUSH(k->requests, request_for(TT_KEEP_FIRST, -(int64_t)(s->steps + i), step)))
            return false;
        if (!sample || roundness((uint64_t)step->number) > roundness((uint64_t)sample->number))
            sample = step;
    }
    k->has_steps |= sample != NULL;
    if (sample)
        return TT_PUSH(k->requests, request_for(TT_KEEP_SAMPLE, roundness((uint64_t)sample->number), sample));
    return k->has_steps || TT_PUSH(k->requests, (tt_retention_request){TT_KEEP_SAMPLE, roundness(s->windows), r->to - 1,
                                                                       r->to - 1, TT_NO_SERIES, false});
}

/* A step that was cut is judged when it ends, by its whole length. */
static void stretch_parts(tt_kept_stream *s, tt_range *r, bool is_undone)
{
    tt_step *first = r->steps.len ? &r->steps.at[0].step : NULL, *last = first ? &TT_END(r->steps)[-1].step : NULL;
    if (first && !first->started && s->has_open_step && first->number == s->open_step) {
        int64_t start = first->start;
        first->start = s->open_start;
        s->open_start = start;
    }
    if (is_undone && last && last->started) {
        s->has_open_step = !last->ended;
        s->open_step = last->number;
        s->open_start = last->start;
    }
}

static bool judge(tt_thinner *k, tt_kept_stream *s, tt_digest *d, int64_t *usual, int64_t *priority)
{
    tt_range *r = &d->range;
    for (const tt_range_step *row = r->steps.at; row < TT_END(r->steps); row++)
        if ((row->step.ended || !row->step.started) &&
            !TT_PUSH(s->recent, (tt_recent_step){r->groups.at[row->group].signature, length_of(row)}))
            return false;
    if (s->recent.len && (!find_usual(s, r, usual) || !request_slow(k, r, usual, priority)))
        return false;
    if (s->recent.len > REMEMBERED) {
        memmove(s->recent.at, TT_END(s->recent) - REMEMBERED, REMEMBERED * sizeof *s->recent.at);
        s->recent.len = REMEMBERED;
    }
    return note_summits(s, d) && request_peaks(k, s, r, usual, priority) && request_asked(k, s, d) &&
           request_first_and_sample(k, s, r);
}

bool tt_make_keep_requests(tt_thinner *k, tt_kept_stream *s, tt_digest *d, int64_t *priority)
{
    int64_t *usual = calloc(d->range.groups.len + 1, sizeof *usual);
    stretch_parts(s, &d->range, false);
    bool ok = usual && judge(k, s, d, usual, priority);
    stretch_parts(s, &d->range, true);
    free(usual);
    return ok;
}
