/* The one pass that gathers the evidence for every tip. Its state follows names, threads and open spans. */
#ifndef TT_TIPS_WATCH_H
#define TT_TIPS_WATCH_H

#include "analysis/tips/blame.h"
#include "model/analysis.h"

/* An event, with what every part of the pass asks about it. */
typedef struct {
    const tt_event *event;
    const tt_context *context;
    const tt_site_meaning *meaning;
    const tt_inputs *inputs; /* Empty for all but an aten op. */
    tt_role role;
    uint32_t session;
    bool counts; /* It is in the part of the run that is judged. A span goes by its beginning. */
} tt_tip_event;

/* Of memory, to a device's driver or to the system. */
typedef struct {
    uint32_t steps;     /* That had any. */
    uint32_t last_step; /* Plus one. */
} tt_releases;

typedef struct tt_op_watch tt_op_watch;
typedef struct tt_stall_watch tt_stall_watch;

typedef struct {
    tt_query *query;
    tt_blame blame;
    tt_op_watch *ops;
    tt_stall_watch *stalls;
    tt_map regions;            /* The compiled regions that each session has run. */
    TT_VEC(int64_t) looked_up; /* By track: when its last lookup of compiled code ended; or 0. */
    /* For each large live block on the host, by address and session: its culprit, and the call that made it. */
    tt_map block_culprits, block_calls;
    TT_VEC(tt_releases) releases; /* By session. */
    /* What the trace turns out to have. */
    bool has_steps, has_aten, has_shapes;
    uint32_t roles; /* A bit for each tt_role. */
    /* Over all sessions. */
    double judged_ns;
    double whole_ns;              /* From the first step on, warm-up included. */
    double waited_ns;             /* By the host, for a device. */
    double segment_bytes;         /* Taken from devices. */
    uint32_t steps_with_releases; /* The most of any one session. */
} tt_watch;

/* Sets up a zeroed watch, for a query whose steps are chosen. Call tt_watch_free whatever the outcome. */
tt_status tt_watch_begin(tt_watch *watch, tt_query *query, tt_observer *observer, tt_error *err);
void tt_watch_free(tt_watch *watch);

/* The parts of the pass. NULL, or false, when memory runs out. */

/* Ops that need not have run, or not so slowly. */
tt_op_watch *tt_op_watch_new(const tt_query *query);
bool tt_watch_ops(tt_watch *watch, const tt_tip_event *seen);
/* A culprit that is in the op which the program has called on this track, and at its line. */
tt_culprit tt_culprit_on(const tt_watch *watch, uint32_t track, tt_tip tip, uint32_t site);
/* A number for that call, which the calls around it do not have; 0 outside any. */
uint32_t tt_call_on(const tt_watch *watch, uint32_t track);
void tt_op_watch_free(tt_op_watch *ops);

/* Time in which nothing was computed, and why. */
tt_stall_watch *tt_stall_watch_new(const tt_query *query);
bool tt_watch_stalls(tt_watch *watch, const tt_tip_event *seen);
void tt_stall_watch_free(tt_stall_watch *all);

/* Work that should be done once, and is done again and again. */
bool tt_watch_compiles(tt_watch *watch, const tt_tip_event *seen);
bool tt_watch_allocators(tt_watch *watch, const tt_tip_event *seen);

/* The filters on sessions and times, whatever the step. */
static inline bool tt_keeps_time(const tt_query *query, const tt_tip_event *seen)
{
    return query->sessions_kept[seen->session] && seen->event->time >= query->selection.from &&
           seen->event->time <= query->selection.to;
}

static inline bool tt_has_seen(const tt_watch *watch, tt_role role)
{
    return watch->roles >> role & 1;
}

static inline double tt_length_of(const tt_tip_event *end)
{
    return (double)(end->event->time - end->context->begin);
}

#endif
