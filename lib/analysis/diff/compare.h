/* Which names changed between two sides. Whole runs drift, and each op a little on its own, so a change has to stand
 * out from both. No rule favours a side: with A and B swapped, the same changes are significant. */
#ifndef TT_DIFF_COMPARE_H
#define TT_DIFF_COMPARE_H

#include "analysis/diff/measure.h"

typedef struct {
    tt_str name;
    tt_measure sides[2];
    double adjusted; /* B's time less A's, once each has been moved by half of the common shift. */
    bool significant;
    const char *changed; /* "calls", "shapes", "bytes" or "". */
} tt_change;

/* Set the first part, and zero the rest. */
typedef struct {
    const tt_interner *names;
    const tt_measures *runs;
    size_t first[3]; /* The first run of each side, and the end. */
    bool is_sampled; /* The names are gaps', which samples share out differently in each run. */

    TT_VEC(tt_change) changes; /* The largest adjusted change first. The caller frees it. */
    tt_change step;
    double shift;   /* B over A, of the names whose work is the same. */
    bool has_shift; /* There are enough of those; or else `shift` is 1. */
    bool shift_is_significant;
    bool step_is_same;    /* It moved too little to matter. */
    bool has_enough_runs; /* More would not let a smaller shift be significant. */
} tt_comparison;

/* False when memory runs out. */
bool tt_compare_sides(tt_comparison *comparison);

#endif
