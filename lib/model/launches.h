/* Joins device work to the call that launched it, by correlation id: the one link that every Kineto release has. */
#ifndef TT_MODEL_LAUNCHES_H
#define TT_MODEL_LAUNCHES_H

#include "model/context.h"

/* Calls remembered for each process. A device's queues hold a few thousand launches at most. */
enum { TT_LAUNCH_WINDOW = 100000 };

typedef struct {
    int64_t time;
    int64_t correlation;
    uint32_t process, step, track;
    bool in_op;
} tt_launch;

/* Set `names` and `window`, and zero the rest. */
typedef struct {
    const tt_names *names;
    size_t window;
    TT_VEC(tt_launch) ring;
    uint64_t count;
    tt_map by_correlation;
    TT_VEC(uint64_t) least; /* By process: the complement of its least correlation, so that 0 means none. */
} tt_launches;

/* Numbers a call in its context, and remembers it. False when memory runs out. */
bool tt_launches_add(tt_launches *launches, const tt_event *call, tt_context *context);
/* Gives device work the launch, and the step, of its call. False if that is not among those remembered. */
bool tt_launches_link(const tt_launches *launches, const tt_event *work, tt_context *context);
/* Ids rise with time, so work with one below every call's was launched before them. */
bool tt_launch_predates(const tt_launches *launches, const tt_event *work);
void tt_launches_free(tt_launches *launches);

#endif
