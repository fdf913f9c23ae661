/* Feeds a trace's requests to one model of the allocator for each device and setting. */
#ifndef TT_PREDICT_TRIALS_H
#define TT_PREDICT_TRIALS_H

#include "analysis/memory/replay.h"
#include "analysis/predict/cache.h"
#include "analysis/predict/limits.h"
#include "analysis/predict/private_pools.h"

typedef enum {
    TT_ASK,
    TT_ASK_IN_VAIN, /* It failed in the real run. */
    TT_FREE,
    TT_REUSE,
    TT_GIVE_UP, /* `size` is 1 if at once. */
    TT_EMPTY,
    TT_OFFER,    /* The real run took this segment. */
    TT_PRESSURE, /* The real run had to make room for the next request. `size` is a tt_pressure. */
} tt_action_kind;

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
    bool is_the_run; /* It has the real run's settings, segments and capacity. */
    bool is_afresh;  /* What was live at the start of the history was allocated anew. */
    bool is_over;    /* A request failed that the real run was granted. */
    int64_t peak_allocated, peak_reserved, peak_segments;
    uint64_t requests, placed_alike;
    tt_action offer;
    bool has_failed;
    tt_action failure; /* The first failed request. Its mark is 0 for what was live at the start. */
} tt_trial;

/* Segments that the real run has given back, since its last request or free. */
typedef struct {
    bool is_open, is_all_private;
    int64_t time;
    int64_t reserved_before, reserved_after;
    int64_t least; /* The size of the smallest. */
} tt_release;

typedef struct {
    bool is_used, starts_late;
    TT_VEC(tt_trial) trials;
    tt_actions gathered, running;
    tt_release release;
    TT_VEC(uint16_t) released_pools; /* The private ones in that release. */
    tt_bounds bounds;                /* The real run's. */
    int64_t limit;                   /* The real run's at this moment, or 0. */
    int64_t capacity;                /* The trials'. */
    int64_t peak_reserved;           /* The real run's peak. */
    uint64_t changes;                /* How many of the run's changes the trials have. */
} tt_device_trials;

/* A segment from before the history. */
typedef struct {
    uint32_t stream;
    uint32_t order; /* Its place among those of the trace, from 1. */
} tt_earlier_segment;

/* Set the first six, and zero the rest. */
typedef struct {
    tt_query *query;
    TT_VEC(tt_conf) settings; /* The first is the run's own. */
    size_t always;            /* The others are tried only where there is a capacity. */
    int64_t capacity;         /* 0: the device's own, if the trace tells it. */
    bool lists_calls;
    bool own_settings_change; /* The run did not keep the settings that it began with. */
    tt_replay replay;
    TT_VEC(tt_device_trials *) devices; /* By the replay's allocator; NULL until it has done something new. */
    tt_limits limits;
    bool has_fractions; /* Marks give the memory fraction, so it need not be inferred. */
    tt_map fractions;   /* The site of the latest such mark, by device and process. */
    uint64_t changes;   /* Of a fraction or of the settings, so far. */
    tt_map streams, private_streams;
    tt_map earlier_at; /* By address and allocator. */
    TT_VEC(tt_earlier_segment) earlier;
    tt_private_ranges private_ranges;
    TT_VEC(uint32_t) stream_of_site; /* Each site's stream number, plus one. */
    tt_unseen_weights unseen;
    uint64_t marks;
    const tt_event *event;
    bool failed;
} tt_trials;

tt_status tt_trials_run(tt_trials *all, tt_error *err);
void tt_trials_free(tt_trials *all);

#endif
