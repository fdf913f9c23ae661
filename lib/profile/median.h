/* Robust statistics. Both reorder their values, of which there is at least one. */
#ifndef TT_PROFILE_MEDIAN_H
#define TT_PROFILE_MEDIAN_H

#include <math.h>

#include "format/vec.h"

static inline int tt_ascending(const void *a, const void *b)
{
    return TT_ORDER(*(const double *)a, *(const double *)b);
}

static inline double tt_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, tt_ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Stands in for the standard deviation. It overwrites the values. */
static inline double tt_scatter(double *values, size_t count, double median)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);
    return 1.4826 * tt_median(values, count);
}

#endif
