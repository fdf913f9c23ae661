/* The steps of tt_trace_open, for opening one file of many by itself. */
#ifndef TT_READ_OPEN_H
#define TT_READ_OPEN_H

#include "core/trace.h"
#include "read/listing.h"

/* Adds its sources, or on failure none. `has_company` says that the job has other files. */
tt_status tt_read_listed(tt_trace *trace, const tt_listed *entry, bool has_company, tt_error *err);
tt_status tt_combine_sources(tt_trace *trace, bool has_company, tt_error *err);

#endif
