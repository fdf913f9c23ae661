/* Runs may have their kinds of step in other proportions. To be compared, all are given the same. */
#ifndef TT_DIFF_MIX_H
#define TT_DIFF_MIX_H

#include "analysis/diff/measure.h"

/* Sets every kind's weight, and notes those that are left out. The runs from `split` on are the other side's. */
void tt_weigh_kinds(tt_measured_run *runs, size_t count, size_t split, const tt_interner *names, tt_notes *notes);
/* The run's figures for one step of that mix. False when memory runs out. */
bool tt_mix_kinds(const tt_measured_run *run, tt_measures *out);

#endif
