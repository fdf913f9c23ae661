/* What the trials say, in sentences. */
#ifndef TT_PREDICT_ADVICE_H
#define TT_PREDICT_ADVICE_H

#include "analysis/predict/trials.h"

/* The setting to use: the first, which is the run's own, unless another is clearly better on the whole job. */
size_t tt_best_setting(const tt_trials *all);
/* The last note is the line to try. */
void tt_advise(const tt_trials *all, size_t best, tt_notes *notes);

#endif
