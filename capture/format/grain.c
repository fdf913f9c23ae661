/* Finds the step in which a track's clock counts. Many counters advance by 10, 32 or 40 ns, often not exactly once they
 * are converted to nanoseconds, and knowing that saves two or three bits of every timestamp. */
#include "format/encode.h"

enum { LEAST_EVENTS = 1024, SAMPLES = 96, LARGEST = 128, FIRST_REACH = 32, ROUNDS = 3 };

static int64_t nearest(double value)
{
    return (int64_t)(value + 0.5);
}

static int64_t miss(double gap, double grain, double inverse)
{
    return (int64_t)gap - nearest((double)nearest(gap * inverse) * grain);
}

/* Short gaps fix the grain roughly, which then lets longer ones fix it better. */
static double refine(const double *gaps, size_t count, double grain)
{
    for (unsigned round = 0, reach = FIRST_REACH; round < ROUNDS; round++, reach *= 4) {
        double time = 0, steps = 0, inverse = 1 / grain;
        for (size_t i = 0; i < count; i++)
            if (gaps[i] < reach * grain && llabs(miss(gaps[i], grain, inverse)) <= 1) {
                time += gaps[i];
                steps += (double)nearest(gaps[i] * inverse);
            }
        if (steps > 0)
            grain = time / steps;
    }
    return grain;
}

/* About how many eighths of a bit the grain would save on these gaps. */
static int saving(const double *gaps, size_t count, double grain)
{
    enum { ON_STEP = 5, ONE_OFF = 20, FURTHER = 12 };
    unsigned whole = (unsigned)nearest(grain), log = 31 - (unsigned)__builtin_clz(whole);
    int gain = (int)(8 * log + ((whole << 3 >> log) & 7)), sum = 0;
    double inverse = 1 / grain;
    for (size_t i = 0; i < count; i++) {
        int64_t off = llabs(miss(gaps[i], grain, inverse));
        if (off > 1) {
            sum -= FURTHER;
            continue;
        }
        if (gaps[i] > grain / 2)
            sum += gain;
        sum -= off ? ONE_OFF : ON_STEP;
    }
    return sum;
}

uint64_t tt_find_grain(const tt_event *events, const tt_placed *run, size_t count, uint64_t unit)
{
    if (count < LEAST_EVENTS)
        return 0;
    double gaps[SAMPLES], best = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        const tt_placed *at = run + i * (count - 1) / SAMPLES;
        uint64_t gap = ((uint64_t)events[at[1].index].time - (uint64_t)events[at[0].index].time) / unit;
        gaps[i] = (double)gap;
    }
    int most = 4 * SAMPLES;
    for (unsigned whole = 4; whole <= LARGEST; whole++) {
        /* Only small grains are looked for between the integers: a large one is nearly always a multiple of one. */
        const double tried[] = {whole, whole <= 16 ? refine(gaps, SAMPLES, whole) : 0};
        for (size_t i = 0; i < TT_COUNT(tried) && tried[i] >= 2; i++) {
            int saved = saving(gaps, SAMPLES, tried[i]);
            if (saved > most)
                best = tried[i];
            most = TT_MAX(most, saved);
        }
    }
    return (uint64_t)nearest(best * (1 << TT_GRAIN_BITS));
}
