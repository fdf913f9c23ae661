/* One run, reduced to each name's figures for a step, with how much they vary. For `diff`. */
#ifndef TT_DIFF_MEASURE_H
#define TT_DIFF_MEASURE_H

#include "analysis/time/profile.h"

typedef struct {
    double mean;          /* Of its time. */
    double median, noise; /* Over stretches of steps: the usual time, and that figure's standard error. */
    double calls, bytes;  /* The usual. */
    double bytes_noise;   /* The standard error of `bytes`; infinite if the steps are too few to tell. */
    uint64_t shapes;      /* 0 if they vary within the run, or are not known. */
    bool calls_vary;
} tt_measure;

enum { TT_WHOLE_STEP = 0 };

/* By name. The first is TT_WHOLE_STEP. */
typedef TT_VEC(tt_measure) tt_measures;

typedef struct {
    uint32_t name, family; /* Among the names of kinds. */
    double steps, ops;     /* `ops` is the mean for a step. */
    tt_measures measures;
    uint32_t group; /* For mix.h. */
    double weight;
} tt_measured_kind;

typedef struct {
    const char *path;
    TT_VEC(tt_measured_kind) kinds;
} tt_measured_run;

/* Adds the run's names to `names`, which must begin with the step's, those of its kinds to `kinds`, and its notes to
 * `notes`. Call tt_measured_run_free whatever the outcome. */
tt_status tt_measure_run(tt_trace *trace, const tt_select *select, const tt_diff_opts *opts, bool by_device,
                         tt_interner *names, tt_interner *kinds, tt_measured_run *out, tt_notes *notes, tt_error *err);
void tt_measured_run_free(tt_measured_run *measured);

#endif
