/* When to record, and what to tell the user. */
#include "adapters/cupti/exports.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracetool/adapter.h>
#include <unistd.h>

#include "adapters/cupti/session.h"
#include "format/event.h"

static struct {
    _Atomic pid_t owner; /* The process that first tried to use CUPTI. Its forks must not touch it. */
    pthread_mutex_t lock;
    tt_driver driver;
    tt_cupti cupti;
    bool is_loaded, is_on, has_exit_hook;
    char rival[128]; /* Who has CUPTI. It may use it again at any time, so we never take it back. */
} control = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Starting CUPTI may initialise the driver, which then calls InitializeInjection. */
static _Thread_local bool is_inside;

typedef struct {
    int error, cancel_state;
} host_state;

static bool is_fork(void)
{
    pid_t owner = control.owner;
    return owner && owner != getpid();
}

static bool enter(host_state *saved)
{
    if (is_inside || is_fork())
        return false;
    is_inside = true;
    saved->error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved->cancel_state);
    pthread_mutex_lock(&control.lock);
    return true;
}

static void leave(host_state saved)
{
    pthread_mutex_unlock(&control.lock);
    pthread_setcancelstate(saved.cancel_state, NULL);
    errno = saved.error;
    is_inside = false;
}

static void tell_not_recorded(const char *reason)
{
    char text[sizeof(tt_why) + 64];
    snprintf(text, sizeof text, "CUDA kernels, copies and calls are not recorded: %s", reason);
    tt_notice("cuda", text);
}

static void tell_of_rival(void)
{
    char text[sizeof control.rival + 128];
    snprintf(text, sizeof text,
             "CUPTI serves one profiler, so CUDA kernels, copies and calls are not recorded from the start of %s on",
             control.rival);
    tt_notice("cuda", text);
}

static void end_session(bool (*end)(void))
{
    if (control.is_on && !end() && !*control.rival) {
        snprintf(control.rival, sizeof control.rival, "the program's own profiler");
        tell_of_rival();
    }
    control.is_on = false;
}

/* Exit handlers run before destructors, so before the capture stops; and in reverse order, so before CUPTI's own. */
void tt_cuda_finish(void)
{
    host_state saved;
    if (!enter(&saved))
        return;
    end_session(tt_session_end_at_exit);
    leave(saved);
}

static void note_settings(bool is_light)
{
    char text[32];
    tt_set_metadata(TT_CUDA_LEVEL_KEY, is_light ? "light" : "full");
    snprintf(text, sizeof text, "%d", control.driver.version);
    tt_set_metadata("cuda_driver_version", text);
    snprintf(text, sizeof text, "%u", control.cupti.version);
    tt_set_metadata("cupti_version", text);
}

static tt_cuda_status start(bool is_light)
{
    tt_why why;
    if (!control.is_loaded && !tt_driver_load(&control.driver))
        return TT_CUDA_ABSENT;
    if (*control.rival) {
        tell_of_rival();
        return TT_CUDA_UNUSABLE;
    }
    control.owner = getpid();
    control.is_loaded = control.is_loaded || tt_cupti_load(&control.cupti, &control.driver, &why);
    control.is_on = control.is_loaded && tt_session_begin(&control.driver, &control.cupti, is_light, &why);
    if (!control.is_on) {
        tell_not_recorded(why.text);
        return TT_CUDA_UNUSABLE;
    }
    note_settings(is_light);
    control.has_exit_hook = control.has_exit_hook || atexit(tt_cuda_finish) == 0;
    return TT_CUDA_USABLE;
}

static bool means_light(const char *level)
{
    if (level && *level && strcmp(level, "light") != 0 && strcmp(level, "full") != 0)
        tt_notice("cuda.level", "TRACETOOL_CUDA is neither 'full' nor 'light', so it counts as 'full'");
    return level && strcmp(level, "light") == 0;
}

int tt_cuda_start_at(const char *level)
{
    host_state saved;
    if (!enter(&saved)) {
        if (is_fork())
            tell_not_recorded("this process is a fork of one that had loaded CUPTI");
        return TT_CUDA_UNUSABLE;
    }
    tt_cuda_status status = control.is_on ? TT_CUDA_USABLE : start(means_light(level));
    dlerror(); /* The program must not find ours. */
    leave(saved);
    return (int)status;
}

int tt_cuda_start(void)
{
    return tt_cuda_start_at(secure_getenv("TRACETOOL_CUDA"));
}

void tt_cuda_stop(void)
{
    host_state saved;
    if (!enter(&saved))
        return;
    end_session(tt_session_end);
    leave(saved);
}

void tt_cuda_give_way(const char *to_whom)
{
    host_state saved;
    if (!enter(&saved))
        return;
    if (!*control.rival)
        snprintf(control.rival, sizeof control.rival, "%s", to_whom && *to_whom ? to_whom : "another profiler");
    if (control.is_on)
        tell_of_rival();
    end_session(tt_session_end);
    leave(saved);
}

int InitializeInjection(void)
{
    if (tt_capturing())
        tt_cuda_start();
    return 1; /* Success, in any case: CUDA must start whether we can record or not. */
}
