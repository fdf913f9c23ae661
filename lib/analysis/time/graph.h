/* The dataflow graph of one step, as a table. */
#ifndef TT_TIME_GRAPH_H
#define TT_TIME_GRAPH_H

#include <tracetool/timing.h>

tt_status tt_graph_table(tt_trace *trace, const tt_select *select, tt_ranking clock, tt_table **out, tt_error *err);

#endif
