/* Turns the native stacks in a trace's logs into functions, files and lines. */
#ifndef TT_SYMBOLS_CALL_SITES_H
#define TT_SYMBOLS_CALL_SITES_H

#include "core/trace.h"

/* Part of opening the trace, since it adds names. Events then have the resolved sites in place of the recorded ones. */
tt_status tt_resolve_call_sites(tt_trace *trace, tt_error *err);

#endif
