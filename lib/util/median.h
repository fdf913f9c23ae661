/* Robust statistics. Both reorder their values, of which there is at least one. */
#ifndef TT_UTIL_MEDIAN_H
#define TT_UTIL_MEDIAN_H

#include <math.h>

#include "base/vec.h"

static inline int tt_ascending(const void *a, const void *b)
{
    return TT_ORDER(*(const double *)a, *(const double *)b);
}

/* Quickselect. Puts the value of that rank at `nth`, with none greater before it, in linear time. */
static inline double tt_nth(double *values, size_t count, size_t nth)
{
    enum { MOST_ROUNDS = 64, FEW = 16 };
    size_t low = 0, high = count;
    for (int round = 0; round < MOST_ROUNDS && high - low > FEW; round++) {
        double a = values[low], b = values[low + (high - low) / 2], c = values[high - 1];
        double pivot = fmax(fmin(a, b), fmin(fmax(a, b), c));
        size_t less = low, most = 0;
        for (int takes_equal = 0; takes_equal < 2 && nth >= less; takes_equal++) {
            low = less;
            for (size_t i = less; i < high; i++) { /* With no branch to mispredict. */
                double value = values[i];
                values[i] = values[less];
                values[less] = value;
                less += (value < pivot) | (takes_equal & (value == pivot));
            }
            most = (size_t)takes_equal;
        }
        if (nth < less && most)
            return pivot;
        if (nth < less)
            high = less;
        else
            low = less;
    }
    qsort(values + low, high - low, sizeof *values, tt_ascending);
    return values[nth];
}

static inline double tt_median(double *values, size_t count)
{
    double upper = tt_nth(values, count, count / 2), lower = count % 2 ? upper : values[0];
    for (size_t i = 1; count % 2 == 0 && i < count / 2; i++)
        lower = TT_MAX(values[i], lower);
    return (lower + upper) / 2;
}

/* The median absolute deviation, scaled to stand in for the standard deviation. It overwrites the values. */
static inline double tt_scatter(double *values, size_t count, double median)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);
    return 1.4826 * tt_median(values, count);
}

/* Boyer and Moore's majority vote: if one value has over half the votes, it ends as the leader. */
typedef struct {
    uint32_t leader, lead;
} tt_majority;

static inline void tt_vote(tt_majority *majority, uint32_t value)
{
    if (majority->lead == 0)
        majority->leader = value;
    if (majority->leader == value)
        majority->lead++;
    else
        majority->lead--;
}

#endif
