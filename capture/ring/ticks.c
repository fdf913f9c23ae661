#include "ring/ticks.h"

#include <stdio.h>
#include <time.h>

#include "base/vec.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

bool tt_ticks_are_cycles;
static bool chosen;

/* Whether the counter runs at one rate, and in step on all cores. */
static bool counter_is_steady(void)
{
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) || !(edx >> 8 & 1))
        return false;
    /* The kernel compares the cores' counters, and withdraws the source if they disagree. */
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "re");
    if (!file)
        return true;
    char source[32];
    bool listed = false;
    while (!listed && fscanf(file, "%31s", source) == 1)
        listed = strcmp(source, "tsc") == 0;
    fclose(file);
    return listed;
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}

void tt_ticks_adopt(bool cycles)
{
    tt_ticks_are_cycles = cycles;
    chosen = true;
}

void tt_ticks_choose(void)
{
    if (chosen)
        return;
    const char *wanted = getenv("TRACETOOL_CLOCK");
    tt_ticks_adopt(!(wanted && strcmp(wanted, "monotonic") == 0) && counter_is_steady());
}

int64_t tt_monotonic_ticks(void)
{
    return tt_monotonic_ns();
}

static int64_t fenced_ticks(void)
{
    tt_ticks_fence();
    int64_t ticks = tt_ticks();
    tt_ticks_fence();
    return ticks;
}

int64_t tt_ticks_boundary(void)
{
    int64_t first = fenced_ticks(), next;
    do
        next = fenced_ticks();
    while (next == first);
    return next;
}

typedef struct {
    int64_t tick, ns;
} reading;

/* Reads `clock` and `ticks` at one moment: the tightest of a few tries, since any of them may be interrupted. */
static reading read_together(int64_t (*ticks)(void), clockid_t clock)
{
    reading best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 5; i++) {
        int64_t before = ticks(), ns = tt_now_ns(clock);
        uint64_t width = (uint64_t)(ticks() - before);
        if (width <= tightest) {
            tightest = width;
            best = (reading){before + (int64_t)(width / 2), ns};
        }
    }
    return best;
}

static reading present(const tt_timeline *timeline)
{
    reading now = read_together(fenced_ticks, CLOCK_MONOTONIC);
    return (reading){tt_ticks_are_cycles ? now.tick : now.ns, now.ns + timeline->epoch};
}

void tt_timeline_start(tt_timeline *timeline)
{
    reading wall = read_together(tt_monotonic_ns, CLOCK_REALTIME);
    *timeline = (tt_timeline){.last = TT_CLOCK_NS, .epoch = wall.ns - wall.tick};
    tt_timeline_restart(timeline);
}

void tt_timeline_restart(tt_timeline *timeline)
{
    reading now = present(timeline);
    timeline->last.tick = now.tick;
    timeline->last.ns = TT_MAX(timeline->last.ns, now.ns);
}

/* Each line is aimed at a fresh reading beyond its end, so an error in one is taken out by the next. */
tt_clock tt_timeline_extend(tt_timeline *timeline, int64_t until)
{
    reading aim = present(timeline);
    tt_clock line = timeline->last;
    if (aim.tick > line.tick && aim.tick >= until && aim.ns > line.ns) {
        __uint128_t scale = ((__uint128_t)(aim.ns - line.ns) << 32) / (uint64_t)(aim.tick - line.tick);
        line.scale = (uint64_t)TT_MIN(TT_MAX(scale, 1), INT64_MAX);
    }
    timeline->last = (tt_clock){until, tt_clock_ns(&line, until), line.scale};
    return line;
}
