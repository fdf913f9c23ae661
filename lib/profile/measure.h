/* One run, reduced to each name's figures for a step, with how much they vary. For `diff`. */
#ifndef TT_PROFILE_MEASURE_H
#define TT_PROFILE_MEASURE_H

#include "profile/profile.h"

typedef struct {
    double mean;          /* Of its time. */
    double median, noise; /* Over stretches of steps: the usual time, and that figure's standard error. */
    double calls, bytes;  /* The usual. */
    uint64_t shapes;
} tt_measure;

/* By name. The first is the whole step. */
typedef TT_VEC(tt_measure) tt_measures;

/* Adds the run's names to `names`, which must begin with the step's, and its notes to `notes`. */
tt_status tt_measure_run(tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, bool by_device,
                         tt_interner *names, tt_measures *out, tt_notes *notes, tt_error *err);

#endif
