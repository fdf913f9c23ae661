/* Tables for people: several on one page, and the summary in fewer columns. */
#ifndef TT_CLI_REPORT_H
#define TT_CLI_REPORT_H

#include <tracetool/timing.h>

/* Replaces a summary by a view of the columns that matter most for its grouping. */
tt_status tt_narrow_summary(tt_table **table, const tt_summary_opts *opts, tt_error *err);
/* `width` is the terminal's, or 0. */
tt_status tt_report_write(tt_trace *trace, const tt_select *select, int fd, size_t width, tt_error *err);
/* The same into a file, which appears only once it is complete; "-" is standard output. */
tt_status tt_report_save(tt_trace *trace, const tt_select *select, const char *path, size_t width, tt_error *err);

#endif
