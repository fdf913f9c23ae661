/* The dataflow graph of one step, as a table. */
#ifndef TT_TIME_GRAPH_H
#define TT_TIME_GRAPH_H

#include "model/analysis.h"

/* Its options are a whole tt_summary_opts. */
extern const tt_analysis tt_graph_analysis;

#endif
