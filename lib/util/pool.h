/* The threads that a trace's readers and writers share. */
#ifndef TT_UTIL_POOL_H
#define TT_UTIL_POOL_H

#include <stddef.h>

typedef struct tt_pool tt_pool;

/* Embed it in the work's own struct, first. Zero-initialised means idle. */
typedef struct tt_task {
    void (*run)(struct tt_task *task);
    struct tt_task *next;
    enum { TT_TASK_IDLE, TT_TASK_QUEUED, TT_TASK_RUNNING } state;
} tt_task;

/* `threads` counts the caller; 0 means every core. Threads start when first needed, and if none can, the caller does
 * all the work. NULL when memory runs out. */
tt_pool *tt_pool_new(size_t threads);
size_t tt_pool_threads(const tt_pool *pool);
void tt_pool_start(tt_pool *pool, tt_task *task, void (*run)(tt_task *task));
/* Returns once the task has run, at once for an idle one. Meanwhile the caller runs queued tasks itself. */
void tt_pool_wait(tt_pool *pool, tt_task *task);
/* No task may be pending. Accepts NULL. */
void tt_pool_free(tt_pool *pool);

#endif
