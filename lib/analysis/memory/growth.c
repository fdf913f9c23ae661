#include "analysis/memory/growth.h"

#include "base/vec.h"

enum { LEAST_RISES = TT_LEAST_SERIES - 1, QUARTERS = 4 };
/* With so little of the series to go by, a few rises may be chance. */
enum { LEAST_LATE_RISES = 8 };

static void add(tt_growth *g, int64_t value)
{
    if (g->count >> g->part_bits == TT_GROWTH_PARTS) {
        for (size_t i = 0; i < TT_GROWTH_PARTS / 2; i++) {
            g->low[i] = TT_MIN(g->low[2 * i], g->low[2 * i + 1]);
            g->high[i] = TT_MAX(g->high[2 * i], g->high[2 * i + 1]);
        }
        g->part_bits++;
    }
    size_t part = (size_t)(g->count >> g->part_bits);
    bool begins_part = (uint64_t)part << g->part_bits == g->count;
    g->low[part] = begins_part ? value : TT_MIN(g->low[part], value);
    g->high[part] = begins_part ? value : TT_MAX(g->high[part], value);
    if (!g->count) {
        g->first = g->highest = value;
    } else if (value > g->highest) {
        g->longest_wait = g->rises++ ? TT_MAX(g->longest_wait, g->count - g->last_rise) : 0;
        g->last_rise = g->count;
        g->highest = value;
    }
    g->last = value;
    g->count++;
}

void tt_trend_add(tt_trend *t, int64_t value, tt_when when)
{
    uint64_t wait = t->whole.count - t->whole.last_rise;
    if (t->whole.count && value > t->whole.highest && wait > t->standstill) {
        t->standstill = wait;
        t->late = (tt_growth){0};
        t->late_start = t->last;
        add(&t->late, t->whole.last);
    }
    if (t->late.count)
        add(&t->late, value);
    add(&t->whole, value);
    t->last = when;
}

/* A cache that has filled has stopped rising. A list that is emptied now and then, or a size that varies, comes down
 * again: its floor does not rise, or not past where its ceiling was. What begins to grow late has had a flat floor. */
static bool grows(const tt_growth *g)
{
    if (g->rises < LEAST_RISES || g->count - 1 - g->last_rise >= 2 * g->longest_wait)
        return false;
    size_t parts = (size_t)((g->count - 1) >> g->part_bits) + 1;
    int64_t floors[QUARTERS], ceiling = INT64_MIN;
    for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
        floors[quarter] = INT64_MAX;
        for (size_t i = quarter * parts / QUARTERS; i < (quarter + 1) * parts / QUARTERS; i++) {
            floors[quarter] = TT_MIN(floors[quarter], g->low[i]);
            if (!quarter)
                ceiling = TT_MAX(ceiling, g->high[i]);
        }
        if (quarter && floors[quarter] < floors[quarter - 1])
            return false;
    }
    return floors[QUARTERS - 1] > ceiling && floors[QUARTERS - 1] > floors[QUARTERS - 2];
}

bool tt_keeps_growing(const tt_trend *t, tt_when start, bool may_begin_late, tt_gain *gain)
{
    bool began_late = may_begin_late && t->late.rises >= LEAST_LATE_RISES && t->standstill > 2 * t->late.longest_wait &&
                      grows(&t->late);
    const tt_growth *g = began_late ? &t->late : &t->whole;
    *gain = (tt_gain){(double)g->last - (double)g->first, began_late ? t->late_start : start, t->last};
    return began_late || grows(g);
}
