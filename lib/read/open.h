/* Reads listed files into a trace, each by the reader that its content calls for. */
#ifndef TT_READ_OPEN_H
#define TT_READ_OPEN_H

#include "core/trace.h"
#include "read/listing.h"

/* Adds its sources, or on failure none. `has_company` says that the job has other files. */
tt_status tt_read_listed(tt_trace *trace, const tt_listed *entry, bool has_company, tt_error *err);
/* Adds the sources of all the files that were listed from `paths`. */
tt_status tt_read_all(tt_trace *trace, const char *const *paths, size_t count, const tt_listing *listing,
                      tt_error *err);
/* Call it once, after the last file. */
tt_status tt_combine_sources(tt_trace *trace, bool has_company, tt_error *err);

#endif
