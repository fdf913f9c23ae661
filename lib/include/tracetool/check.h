/* Finding what is damaged in a log, and saving the rest. Open the trace with `salvage` set. Both give TT_NOT_RECORDED
 * if none of its inputs is a log. */
#ifndef TRACETOOL_CHECK_H
#define TRACETOOL_CHECK_H

#include <tracetool/tracetool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads every byte, and gives a row for each damaged part; tt_trace_intact then fails if there is one. On failure
 * `*out` is NULL. */
TT_API TT_MUST_USE tt_status tt_check(tt_trace *trace, tt_table **out, tt_error *err);

/* Copies the sound blocks to a log that says what it lacks, and appears only once it is complete; "-" is standard
 * output. Notes are added to the trace's, and tt_trace_intact no longer fails for the damage that was met. */
TT_API TT_MUST_USE tt_status tt_recover(tt_trace *trace, const char *path, tt_error *err);

#ifdef __cplusplus
}
#endif
#endif
