/* What the tables of `schedule` share. */
#ifndef TT_SCHEDULE_ANSWER_H
#define TT_SCHEDULE_ANSWER_H

#include <tracetool/schedule.h>

#include "analysis/schedule/search.h"
#include "analysis/schedule/step.h"

typedef struct {
    const char *name;
    uint32_t device; /* TT_NONE for all. */
    int64_t bytes;
    int proved;    /* Negative where that has no meaning. */
    uint32_t node; /* At which it is reached, or TT_NONE. */
} tt_metric;

typedef struct {
    tt_query query;
    tt_schedule_opts opts;
    bool is_recorded;
    tt_recorded_step step;
    tt_dataflow graph;
    bool counted[TT_MOST_DEVICES]; /* The devices that are selected. */
    TT_VEC(tt_goal) goals;         /* The first is for all of those. */
    TT_VEC(tt_metric) metrics;
    TT_VEC(const tt_graph_tensor *) tensors;
    tt_held_rows held;
    size_t rows, next;
} tt_schedule_answer;

/* These are false when memory runs out. The first sets only the first goal. */
bool tt_find_order(tt_schedule_answer *answer);
bool tt_find_metrics(tt_schedule_answer *answer);

#endif
