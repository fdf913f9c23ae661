/* The first half of the critical path: going forwards, gives everything that ran the last thing that it waited for. */
#ifndef TT_GPU_CAUSES_H
#define TT_GPU_CAUSES_H

#include "analysis/gpu/answer.h"

/* What a piece of the path is. These follow the classes of device work. */
enum { TT_PATH_HOST = TT_GPU_CLASSES, TT_PATH_SYNC, TT_PATH_LAUNCH_DELAY, TT_PATH_KERNEL_WAIT, TT_PATH_OTHER_WAIT };

/* Where to go on from: a thread before a time, or a stream's work. */
typedef struct {
    int64_t before;
    uint64_t work; /* A serial number; 0 for a thread. */
    uint32_t lane; /* The thread's track, or the stream as a string. TT_NONE for nowhere. */
    uint32_t device;
} tt_path_link;

/* Device work, or a time for which one op or call was the innermost on its thread. It has no padding. */
typedef struct {
    int64_t start, end;
    uint64_t serial; /* Work is numbered as it begins. */
    tt_path_link cause;
    uint32_t session, stretch, step;
    uint32_t site, lane;
    uint16_t kind;
    uint16_t may_end; /* It is work, or on a thread that launches some: no path ends in a watchdog. */
} tt_path_node;

typedef tt_status tt_path_visit(void *context, const tt_path_node *node, tt_error *err);

/* Makes one pass over the trace, and visits the nodes of the selected steps, cut to --from and --to. */
tt_status tt_path_each_node(tt_gpu_answer *answer, tt_path_visit *visit, void *context, tt_error *err);

static inline bool tt_path_is_work(unsigned kind)
{
    return kind < TT_GPU_CLASSES;
}

#endif
