#include "writer/history.h"

_Static_assert(offsetof(tt_moment, tick) == 0 && offsetof(tt_clock, tick) == 0, "entries begin with their tick");

/* Of `count` entries, the last `kept` lie round an array. Gives the number of the last that is not after `tick`. */
static uint64_t search(const void *entries, size_t size, uint64_t kept, uint64_t count, int64_t tick)
{
    uint64_t low = count > kept ? count - kept : 0;
    for (uint64_t high = count; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        int64_t there;
        memcpy(&there, (const char *)entries + middle % kept * size, sizeof there);
        if (there <= tick)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static uint64_t find_moment(const tt_history *h, int64_t tick)
{
    return search(h->moments, sizeof *h->moments, TT_HISTORY_MOMENTS, h->moment_count, tick);
}

void tt_history_add(tt_history *h, tt_moment moment)
{
    h->moments[h->moment_count++ % TT_HISTORY_MOMENTS] = moment;
}

void tt_history_add_line(tt_history *h, tt_clock line)
{
    h->lines[h->line_count++ % TT_HISTORY_LINES] = line;
}

const tt_moment *tt_history_at(const tt_history *h, int64_t tick)
{
    return &h->moments[find_moment(h, tick) % TT_HISTORY_MOMENTS];
}

bool tt_history_find(const tt_history *h, bool wanted, int64_t *tick, int64_t until)
{
    for (uint64_t i = find_moment(h, *tick); i < h->moment_count; i++) {
        const tt_moment *moment = &h->moments[i % TT_HISTORY_MOMENTS];
        if (moment->tick > until)
            break;
        if (moment->unwanted != wanted) {
            *tick = TT_MIN(TT_MAX(*tick, moment->tick), until);
            return true;
        }
    }
    return false;
}

tt_step_range tt_history_steps(const tt_history *h, int64_t from, int64_t to)
{
    tt_step_range steps = TT_NO_STEPS;
    uint64_t first = find_moment(h, from);
    for (uint64_t i = first, last = find_moment(h, to); i <= last; i++) {
        const tt_moment *moment = &h->moments[i % TT_HISTORY_MOMENTS];
        steps = (tt_step_range){TT_MIN(steps.min, moment->steps.min), TT_MAX(steps.max, moment->steps.max)};
    }
    if (first && h->moments[first % TT_HISTORY_MOMENTS].tick > from) /* Forgotten. */
        steps.min = INT64_MIN;
    return steps;
}

int64_t tt_history_ns(const tt_history *h, int64_t tick)
{
    uint64_t line = search(h->lines, sizeof *h->lines, TT_HISTORY_LINES, h->line_count, tick);
    return tt_clock_ns(&h->lines[line % TT_HISTORY_LINES], tick);
}
