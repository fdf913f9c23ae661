/* Which steps would lose events with a block. Its header has only the least and the greatest, and that is far too many
 * where a long span ends in it, or where an evaluation, whose numbers go down from -1, meets the training. */
#include "retention/thinner.h"

static bool is_empty(tt_step_range steps)
{
    return steps.min > steps.max;
}

tt_step_series tt_series_of(int64_t min, int64_t max)
{
    tt_step_series series = TT_NO_SERIES;
    if (min <= max && max >= 0)
        series.of[TT_UP] = (tt_step_range){TT_MAX(min, 0), max};
    if (min <= max && min < 0)
        series.of[TT_DOWN] = (tt_step_range){~TT_MIN(max, -1), ~min};
    return series;
}

tt_step_range tt_steps_of_series(const tt_step_series *series, int way)
{
    tt_step_range steps = series->of[way];
    return way == TT_UP ? steps : (tt_step_range){~steps.max, ~steps.min};
}

void tt_series_add(tt_step_series *to, tt_step_series more)
{
    for (int way = 0; way < TT_WAYS; way++)
        to->of[way] =
            (tt_step_range){TT_MIN(to->of[way].min, more.of[way].min), TT_MAX(to->of[way].max, more.of[way].max)};
}

bool tt_series_overlap(const tt_step_series *a, const tt_step_series *b)
{
    for (int way = 0; way < TT_WAYS; way++)
        if (TT_MAX(a->of[way].min, b->of[way].min) <= TT_MIN(a->of[way].max, b->of[way].max))
            return true;
    return false;
}

/* The first step of a series that is not over. */
static int64_t first_open(const tt_kept_stream *s, int way)
{
    return s->reached[way] + (is_empty(s->latest_steps.of[way]) && s->reached[way] < INT64_MAX);
}

/* The first step of a series that may have launched work which runs at `time`. */
static int64_t first_launcher(const tt_kept_stream *s, int way, int64_t time)
{
    int64_t first = first_open(s, way);
    for (size_t i = s->blocks.len; i--;) {
        const tt_block_header *header = &s->blocks.at[i].block.header;
        if (header->kind != TT_BLOCK_EVENTS || tt_is_late(header))
            continue;
        if (header->max_time < time - TT_LATENESS_NS)
            break;
        first = TT_MIN(first, s->blocks.at[i].steps.of[way].min);
    }
    return first;
}

tt_step_series tt_follow_steps(tt_kept_stream *s, const tt_block_header *header)
{
    tt_step_series steps = tt_series_of(header->min_step, header->max_step);
    bool is_mixed = header->min_step < 0 && header->max_step >= 0;
    bool lags = tt_is_late(header) || header->kinds & (TT_KIND_BIT(TT_EV_KERNEL) | TT_KIND_BIT(TT_EV_PHASE));
    /* Negative numbers that come before any others are a program's own, and rise. */
    for (int way = 0; way < (s->reached[TT_UP] < 0 ? TT_DOWN : TT_WAYS); way++) {
        tt_step_range *own = &steps.of[way];
        if (is_mixed)
            own->min = TT_MAX(own->min, lags ? first_launcher(s, way, header->min_time) : first_open(s, way));
        else if (!lags && s->reached[way] <= own->max)
            own->min = TT_MAX(own->min, s->reached[way]);
        if (is_empty(*own))
            *own = TT_NO_STEPS;
    }
    if (tt_is_late(header) || header->min_step > header->max_step)
        return steps;
    for (int way = 0; way < TT_WAYS; way++)
        if (!is_empty(steps.of[way]))
            s->reached[way] = steps.of[way].max;
    s->latest_steps = steps;
    return steps;
}
