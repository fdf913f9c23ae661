/* Gives each finished piece of device work the place and the cause of its launch. By a device's clock it may run before
 * that launch, so it waits here until that has been seen. */
#ifndef TT_PLOT_WORK_H
#define TT_PLOT_WORK_H

#include "model/query.h"

typedef struct {
    uint64_t launch;
    uint32_t place; /* The caller's; TT_NONE if it has no launch. */
    uint8_t cause;
} tt_work_origin;

typedef struct {
    tt_work_origin origin;
    int64_t start, end;
    uint32_t site, track;
    uint8_t kind;
} tt_finished_work;

/* Set the first part, and zero the rest. */
typedef struct {
    tt_query *query;
    bool (*take)(void *context, const tt_finished_work *work);
    void *context;

    TT_VEC(tt_work_origin) launches;
    TT_VEC(bool) is_kept; /* By slot. */
    TT_VEC(tt_finished_work) waiting;
} tt_work_follower;

/* Each is false when memory runs out. */
bool tt_follow_launch(tt_work_follower *follower, tt_work_origin origin);
/* For either edge of device work. */
bool tt_follow_work(tt_work_follower *follower, const tt_event *event, const tt_context *context);
/* Hands over the work whose launch has been seen, or at the end all of it. Call it after each batch. */
bool tt_release_work(tt_work_follower *follower, bool is_at_end);
void tt_work_follower_free(tt_work_follower *follower);

#endif
