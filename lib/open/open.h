/* Puts the layers together into a trace that can answer any question. */
#ifndef TT_OPEN_OPEN_H
#define TT_OPEN_OPEN_H

#include "core/trace.h"

/* An empty trace that will answer from its logs' totals where they have any. */
tt_status tt_trace_for_files(const tt_open_opts *opts, tt_trace **out, tt_error *err);

#endif
