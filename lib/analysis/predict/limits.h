/* How much memory a trace says that an allocator could have: the device's size, and the process's memory fraction. */
#ifndef TT_PREDICT_LIMITS_H
#define TT_PREDICT_LIMITS_H

#include "analysis/memory/replay.h"

/* Each is 0 where it is not known. */
typedef struct {
    int64_t capacity;
    /* A request failed with room on the device, so the process had a limit, between these two. */
    int64_t least_limit, most_limit;
} tt_bounds;

/* What failed requests show. Zero-initialised means nothing. */
typedef struct {
    tt_map index; /* By allocator and process. */
    TT_VEC(tt_bounds) all;
} tt_limits;

/* Takes a pass over the trace, if that has failed requests. */
tt_status tt_limits_find(tt_limits *limits, tt_query *query, tt_needs needs, tt_error *err);
/* `key` is the allocator's tt_allocator_key. Where no request failed, the capacity is the device's size. */
tt_bounds tt_limits_of(const tt_limits *limits, const tt_source *source, uint64_t key, tt_str device);
/* What the mark of a memory fraction allows, or 0 for no limit. */
int64_t tt_limit_of_mark(const tt_trace *trace, uint32_t site, uint32_t process);
void tt_limits_free(tt_limits *limits);

#endif
