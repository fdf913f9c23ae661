/* What AMD's rocprofv3 writes: its JSON, and its SQLite database, rocpd. */
#ifndef TT_READ_ROCM_ROCM_H
#define TT_READ_ROCM_ROCM_H

#include "core/trace.h"
#include "input/sqlite_input.h"

bool tt_is_rocprofv3_json(tt_str head);
tt_status tt_read_rocprofv3_json(tt_trace *trace, tt_input *input, tt_error *err);

tt_status tt_is_rocpd(tt_sqlite_input *database, bool *is, tt_error *err);
tt_status tt_read_rocpd(tt_trace *trace, tt_sqlite_input *database, tt_error *err);

#endif
