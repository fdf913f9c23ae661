/* The selection for each part of the page. A list of steps needs no survey, and lets a log be read in part. */
#ifndef TT_REPORT_COVERAGE_H
#define TT_REPORT_COVERAGE_H

#include "views/plot/figure.h"
#include "views/report/sections.h"

/* `*select` is the figure's, perhaps with a list of steps that is kept in `list`. Notes say which those are. */
tt_status tt_cover(tt_figure *figure, tt_coverage coverage, tt_select *select, tt_buf *list, tt_notes *notes,
                   tt_error *err);

#endif
