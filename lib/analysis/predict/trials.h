/* Feeds a trace's requests to one model of the allocator for each device and setting. */
#ifndef TT_PREDICT_TRIALS_H
#define TT_PREDICT_TRIALS_H

#include "analysis/memory/replay.h"
#include "analysis/predict/cache.h"

/* TT_ASK_IN_VAIN failed in the real run, and TT_OFFER is a segment that the real run took. */
typedef enum { TT_ASK, TT_ASK_IN_VAIN, TT_FREE, TT_REUSE, TT_GIVE_UP, TT_EMPTY, TT_OFFER } tt_action_kind;

typedef struct {
    int64_t size, time;
    uint64_t mark;    /* Which of the trace's allocations and failed requests it is, from 1. */
    uint64_t address; /* The address that the real run gave. */
    uint32_t request;
    uint16_t stream;
    uint8_t kind;
    bool is_inside; /* The selection includes it. */
} tt_action;

typedef TT_VEC(tt_action) tt_actions;

typedef struct {
    tt_task task;
    tt_cache cache;
    const tt_actions *actions;
    size_t setting;
    bool is_afresh; /* What was live at the start of the history was allocated anew. */
    bool is_over;   /* A request failed that the real run was granted. */
    int64_t peak_allocated, peak_reserved, peak_segments;
    uint64_t requests, placed_alike;
    tt_action offer;
    bool has_failed;
    tt_action failure; /* The first failed request. Its mark is 0 for what was live at the start. */
} tt_trial;

typedef struct {
    bool is_used, is_releasing, starts_late;
    TT_VEC(tt_trial) trials;
    tt_actions gathered, running;
    int64_t capacity;
    int64_t peak_reserved; /* The real run's peak. */
} tt_device_trials;

/* A segment of a private pool. */
typedef struct {
    uint64_t address, size;
    uint32_t allocator;
    uint16_t stream;
} tt_private_segment;

/* Set the first five, and zero the rest. */
typedef struct {
    tt_query *query;
    TT_VEC(tt_conf) settings; /* The first is the run's own. */
    size_t always;            /* The others are tried only where there is a capacity. */
    int64_t capacity;         /* 0: the device's own, if the trace tells it. */
    bool lists_calls;
    tt_replay replay;
    TT_VEC(tt_device_trials *) devices; /* By the replay's allocator; NULL until it has done something new. */
    tt_map capacities;                  /* In MiB, by allocator and process. */
    tt_map streams, private_streams, segment_streams;
    TT_VEC(tt_private_segment) private_segments; /* By allocator and address. */
    TT_VEC(uint32_t) stream_of_site;             /* Each site's stream number, plus one. */
    tt_unseen_weights unseen;
    int64_t device_free;
    uint64_t marks;
    const tt_event *event;
    bool failed;
} tt_trials;

tt_status tt_trials_run(tt_trials *all, tt_error *err);
void tt_trials_free(tt_trials *all);

#endif
