/* One entry for each format. A reader adds sources to the trace; it knows no analysis. */
#ifndef TT_READ_COMMON_READERS_H
#define TT_READ_COMMON_READERS_H

#include "input/input.h"
#include "input/magic.h"
#include "input/sqlite_input.h"
#include "log/file.h"
#include "read/common/parsed.h"

bool tt_is_chrome(tt_str head);
tt_status tt_read_chrome(tt_trace *trace, tt_input *input, tt_error *err);

/* For what tt_is_chrome takes. It may peek further. In a folder, a graph file is no trace. */
tt_status tt_is_graph_file(tt_input *input, bool *is_graph, tt_error *err);
tt_status tt_read_graph_file(tt_trace *trace, tt_input *input, bool in_folder, tt_error *err);

/* For any SQLite database. */
tt_status tt_read_database(tt_trace *trace, tt_input *input, tt_error *err);
tt_status tt_read_nsys(tt_trace *trace, tt_sqlite_input *database, tt_error *err);

bool tt_is_event_csv(tt_str head);
/* A quick test, which every header passes. */
bool tt_may_be_csv_header(tt_str line);
tt_status tt_read_event_csv(tt_trace *trace, tt_input *input, tt_error *err);

/* For any pickle. */
tt_status tt_read_snapshot(tt_trace *trace, tt_input *input, tt_error *err);

/* Whether an entry starts in these bytes. Text with none so early may still have some later. */
bool tt_is_executor_text(tt_str head);
/* The files of an experiment folder are one source, called `name`. With `in_doubt`, text that has entries
 * but no events is no trace either: it may be notes that quote one. */
tt_status tt_read_executor_text(tt_trace *trace, const char *name, tt_input *const *inputs, size_t count, bool in_doubt,
                                tt_error *err);

#endif
