/* One pass that finds each session's collectives, and its compute, loading and memory in each step. */
#ifndef TT_RANKS_WATCH_H
#define TT_RANKS_WATCH_H

#include "analysis/memory/replay.h"
#include "torch/collectives.h"

enum { TT_HOST, TT_DEVICE, TT_SIDES };

typedef struct {
    tt_comm_site about;
    int64_t start, end;
    int64_t hidden[TT_SIDES]; /* The compute that ran meanwhile. */
    uint64_t launch;
    uint32_t step;
    bool has_ended;
} tt_seen_collective;

/* The time for which anything has been running. */
typedef struct {
    int64_t total, since;
    uint32_t running, step;
} tt_busy;

typedef struct {
    tt_comm_site about;
    uint32_t step, track;
} tt_comm_request;

typedef struct {
    TT_VEC(tt_seen_collective) seen;
    TT_VEC(tt_seen_collective) enqueued; /* On the host. In the end, those after their group's last kernel. */
    TT_VEC(tt_comm_request) requests;    /* That no thread has taken up yet. */
    tt_busy busy[TT_SIDES];
    int64_t last_time;
    int64_t levels[TT_SIDES];
    uint32_t main_track; /* Of its steps, plus one. */
    uint32_t last_sample, last_op;
    bool has_device, has_calls, has_events, has_memory[TT_SIDES];
} tt_watched_session;

typedef struct {
    int64_t compute[TT_SIDES], peak[TT_SIDES], data;
} tt_watched_step;

typedef struct {
    tt_comm_site about; /* Of the collective's spans that are open, together. */
    uint32_t ops, comms;
    uint32_t last_group;
    uint32_t enqueued; /* The place of the open one that has no launch yet, plus one. */
} tt_watched_track;

typedef struct {
    uint32_t track, seen;
    uint8_t role;
    bool is_op, holds_track;
} tt_watched_span;

typedef struct {
    tt_query *query;
    tt_replay replay;
    tt_watched_session *sessions;
    tt_watched_track *tracks;
    TT_VEC(tt_watched_step) steps;
    TT_VEC(tt_watched_span) spans; /* By slot. */
    TT_VEC(tt_comm_site) launches;
    tt_map launch_at;
} tt_watch_comms;

/* Also chooses the query's steps. Call tt_watch_comms_free whatever the outcome. */
tt_status tt_watch_comms_run(tt_watch_comms *watch, tt_query *query, tt_error *err);
void tt_watch_comms_free(tt_watch_comms *watch);

#endif
