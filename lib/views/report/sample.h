/* A stretch from the middle of a long run, for the plots that go through every op. */
#ifndef TT_REPORT_SAMPLE_H
#define TT_REPORT_SAMPLE_H

#include "views/plot/figure.h"

/* Gives the figure's selection, or that with fewer steps, which are then in `list`. */
tt_status tt_sample_steps(tt_figure *figure, tt_plot_kind kind, tt_select *select, tt_buf *list, tt_notes *notes,
                          tt_error *err);

#endif
