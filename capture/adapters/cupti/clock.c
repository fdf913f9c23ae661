#include "adapters/cupti/clock.h"

#include <tracetool/adapter.h>

#include "base/vec.h"

/* Device times are themselves estimates, and may lie a little outside the readings. */
#define MARGIN_NS 1000000000

/* The tightest of a few tries, in case the thread is interrupted. */
static tt_reading take_reading(const tt_cupti *cupti)
{
    tt_reading best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 5; i++) {
        uint64_t theirs, before = tt_now();
        CUptiResult result = cupti->timestamp(&theirs);
        uint64_t width = tt_now() - before;
        if (result == CUPTI_SUCCESS && width < tightest) {
            tightest = width;
            best = (tt_reading){theirs, before + width / 2};
        }
    }
    return best;
}

static void thin_older_half(tt_cupti_clock *c)
{
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++)
        if (i % 2 == 0 || i >= c->count / 2)
            c->readings[kept++] = c->readings[i];
    c->count = kept;
}

void tt_cupti_clock_read(tt_cupti_clock *c, const tt_cupti *cupti)
{
    tt_reading now = take_reading(cupti);
    if (!now.theirs)
        return;
    if (c->count && now.theirs <= c->readings[c->count - 1].theirs)
        c->count = 0; /* The date was set back. */
    if (c->count == TT_COUNT(c->readings))
        thin_older_half(c);
    c->readings[c->count++] = now;
}

static uint64_t on_line(tt_reading a, tt_reading b, uint64_t theirs)
{
    double rate = (double)(int64_t)(b.ours - a.ours) / (double)(b.theirs - a.theirs);
    return b.ours + (uint64_t)(int64_t)((double)(int64_t)(theirs - b.theirs) * rate);
}

uint64_t tt_cupti_clock_convert(const tt_cupti_clock *c, uint64_t theirs)
{
    if (c->count < 2 || !theirs)
        return 0;
    size_t low = 0, high = c->count - 1;
    tt_reading first = c->readings[low], last = c->readings[high];
    /* Once PyTorch's profiler has run, records have the cycle counter's time, like ours. */
    if (theirs + MARGIN_NS < first.theirs || theirs > last.theirs + MARGIN_NS)
        return theirs >= first.ours && theirs <= last.ours ? theirs : 0;
    if (theirs < first.theirs || theirs > last.theirs)
        return on_line(first, last, theirs);
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (c->readings[middle].theirs <= theirs)
            low = middle;
        else
            high = middle;
    }
    return on_line(c->readings[low], c->readings[high], theirs);
}
