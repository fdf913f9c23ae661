#include "writer/late.h"

#include "ring/ring.h"

enum { LAUNCHES = 1 << 16 };
/* Above the ids that threads give their spans. */
#define FIRST_SPAN (UINT64_C(1) << 62)
/* Days at any counter's rate. A span further than this from its report has no true time. */
#define MOST_TICKS_AWAY (INT64_C(1) << 50)

struct tt_launch_tick {
    int64_t correlation, tick;
};

static tt_launch_tick *launch_of(const tt_late *late, const tt_event *span)
{
    return &late->launches[(uint64_t)span->value[TT_PAST_CORRELATION] % LAUNCHES];
}

/* For work that is reported before its call, or long after it: no later than the launch, since correlations rise. */
static int64_t tick_before_launch(const tt_late *late, uint64_t correlation)
{
    for (uint64_t earlier = correlation - 1; earlier && correlation - earlier < LAUNCHES; earlier--)
        if ((uint64_t)late->launches[earlier % LAUNCHES].correlation == earlier)
            return late->launches[earlier % LAUNCHES].tick;
    return INT64_MIN;
}

static bool is_plausible(const tt_event *span)
{
    int64_t start = span->value[TT_PAST_START], end = span->value[TT_PAST_END];
    return start > 0 && start <= end && start > span->time - MOST_TICKS_AWAY && end - MOST_TICKS_AWAY < span->time;
}

/* While they are sorted, an edge's step orders it among others of its time. */
enum { ENDS_EARLIER_SPAN, BEGINS, ENDS_EMPTY_SPAN };

static int in_order(const void *a, const void *b)
{
    const tt_event *x = a, *y = b;
    return x->time != y->time   ? TT_ORDER(x->time, y->time)
           : x->step != y->step ? TT_ORDER(x->step, y->step)
                                : TT_ORDER(x->span, y->span);
}

static void add_edges(tt_late *late, const tt_history *history, const tt_event *span)
{
    tt_event begin = {.time = tt_history_ns(history, span->value[TT_PAST_START]),
                      .step = BEGINS,
                      .span = FIRST_SPAN + late->next_span++,
                      .site = span->site,
                      .track = span->track,
                      .kind = (uint8_t)span->phase};
    tt_event end = {.time = TT_MAX(begin.time, tt_history_ns(history, span->value[TT_PAST_END])),
                    .span = begin.span,
                    .track = span->track,
                    .kind = TT_EV_END};
    end.step = end.time == begin.time ? ENDS_EMPTY_SPAN : ENDS_EARLIER_SPAN;
    if (span->value[TT_PAST_CORRELATION])
        tt_set_value(&begin, TT_V_CORRELATION, span->value[TT_PAST_CORRELATION]);
    late->edges.at[late->edges.len++] = begin;
    late->edges.at[late->edges.len++] = end;
}

bool tt_late_settle(tt_late *late, const tt_history *history, const tt_history *gate, tt_step_range *steps,
                    uint64_t *lost)
{
    late->edges.len = 0;
    if (!late->launches)
        late->launches = calloc(LAUNCHES, sizeof *late->launches);
    if (!late->launches || !TT_RESERVE(late->edges, 2 * late->spans.len))
        return false;
    for (const tt_event *span = late->spans.at; span < TT_END(late->spans); span++)
        if (span->phase == TT_EV_CALL && is_plausible(span))
            *launch_of(late, span) = (tt_launch_tick){span->value[TT_PAST_CORRELATION], span->value[TT_PAST_START]};
    int64_t from = INT64_MAX, to = INT64_MIN;
    uint64_t first_orphan = UINT64_MAX;
    for (const tt_event *span = late->spans.at; span < TT_END(late->spans); span++) {
        if (!is_plausible(span) || !tt_begins_span(span->phase)) {
            *lost += 2;
            continue;
        }
        const tt_launch_tick *launch = launch_of(late, span);
        bool launched = launch->correlation && launch->correlation == span->value[TT_PAST_CORRELATION];
        int64_t tick = launched && span->phase != TT_EV_CALL ? launch->tick : span->value[TT_PAST_START];
        if (tt_history_at(history, tick)->paused || tt_history_at(gate, tick)->unwanted)
            continue;
        if (!launched && span->value[TT_PAST_CORRELATION])
            first_orphan = TT_MIN(first_orphan, (uint64_t)span->value[TT_PAST_CORRELATION]);
        from = TT_MIN(from, tick);
        to = TT_MAX(to, span->value[TT_PAST_END]);
        add_edges(late, history, span);
    }
    late->spans.len = 0;
    if (!late->edges.len)
        return true;
    int64_t launch = first_orphan == UINT64_MAX ? from : tick_before_launch(late, first_orphan);
    *steps = tt_history_steps(history, TT_MIN(from, launch), to);
    qsort(late->edges.at, late->edges.len, sizeof *late->edges.at, in_order);
    return true;
}

void tt_late_free(tt_late *late)
{
    free(late->spans.at);
    free(late->edges.at);
    free(late->launches);
}
