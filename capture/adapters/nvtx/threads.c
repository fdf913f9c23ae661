#include "adapters/nvtx/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <tracetool/capture.h>
#include <unistd.h>

#include "base/vec.h"

/* The latest names. One whose thread never uses NVTX is overwritten in time. */
static struct {
    uint32_t thread;
    char name[124];
} waiting[256];
static atomic_size_t posted;
static _Thread_local size_t seen;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Programs pass pthread_self() as well as the system's id. */
static bool is_this_thread(uint32_t thread)
{
    return thread == (uint32_t)syscall(SYS_gettid) || thread == (uint32_t)(uintptr_t)pthread_self();
}

/* The names are for the parent's threads, one of which may have held the lock. */
static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    posted = seen = 0;
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void tt_nvtx_name_thread(uint32_t thread, const char *name)
{
    if (!name)
        return;
    if (is_this_thread(thread)) {
        seen = posted;
        tt_set_thread_name(name);
        return;
    }
    pthread_mutex_lock(&lock);
    size_t at = posted++ % TT_COUNT(waiting);
    waiting[at].thread = thread;
    snprintf(waiting[at].name, sizeof waiting[at].name, "%s", name);
    pthread_mutex_unlock(&lock);
}

void tt_nvtx_adopt_name(void)
{
    if (TT_LIKELY(seen == posted))
        return;
    char name[sizeof waiting[0].name] = "";
    pthread_mutex_lock(&lock);
    for (seen = posted - TT_MIN(posted - seen, TT_COUNT(waiting)); seen < posted; seen++) {
        size_t at = seen % TT_COUNT(waiting);
        if (is_this_thread(waiting[at].thread)) {
            memcpy(name, waiting[at].name, sizeof name);
            waiting[at].thread = 0; /* A later thread may get the same id. */
        }
    }
    pthread_mutex_unlock(&lock);
    if (*name)
        tt_set_thread_name(name);
}
