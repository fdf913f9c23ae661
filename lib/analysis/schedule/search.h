/* The best order of a graph that can be found in the time, and a bound that no order is below. */
#ifndef TT_SCHEDULE_SEARCH_H
#define TT_SCHEDULE_SEARCH_H

#include "analysis/schedule/problem.h"
#include "core/trace.h"

typedef struct {
    tt_problem problem;
    tt_layout best; /* The caller lays out the order to start from. */
    int64_t floor;  /* The bound. It equals the best peak when that is proved. */
} tt_goal;

/* The goals have the same nodes and edges, and none counts a byte that the first does not. They share the time, and it
 * returns once all are proved. `trace`, which is told of the progress, may be NULL. False when memory runs out. */
bool tt_search(tt_goal *goals, size_t count, int64_t time_limit_ns, const tt_trace *trace);

/* Its peak is no higher afterwards. The work is bounded, whatever the size of the graph. */
void tt_tidy_order(tt_layout *layout, const tt_problem *problem);

#endif
