/* The stacks of a flame graph that adds up to the steps' time: under each cause, its ops and the time between them. */
#ifndef TT_PLOT_STACKS_H
#define TT_PLOT_STACKS_H

#include "views/export/folded.h"
#include "views/plot/figure.h"

/* Set `out->by_device`, and zero the rest. Call tt_folded_free whatever the outcome. */
tt_status tt_gather_stacks(tt_figure *figure, const tt_select *select, tt_folded *out, tt_error *err);

#endif
