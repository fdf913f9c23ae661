#include "thread/failure.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <tracetool/capture.h>

#include "thread/thread.h"

enum { CAUSE_SIZE = PATH_MAX + 128, MESSAGE_SIZE = CAUSE_SIZE + 128 };

static struct {
    pthread_mutex_t lock;
    int code;
    bool aloud;
    char message[MESSAGE_SIZE];
} failure = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tt_failure_reset(bool aloud)
{
    pthread_mutex_lock(&failure.lock);
    failure.code = 0;
    failure.aloud = aloud;
    failure.message[0] = '\0';
    pthread_mutex_unlock(&failure.lock);
}

/* Standard error may be a closed pipe or a file at its size limit: the signal from either is ours to swallow. It may
 * also be a full pipe, which the program is not to wait for on our account. */
void tt_failure_say(const char *message, const char *ending)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) == 0)
        return;
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    if (dprintf(STDERR_FILENO, "tracetool: %s%s\n", message, ending) < 0 && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int tt_failure_note(int code, const char *format, ...)
{
    char cause[CAUSE_SIZE], meaning[64], message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    snprintf(message, sizeof message, "%s: %s", cause, strerror_r(code, meaning, sizeof meaning));

    pthread_mutex_lock(&failure.lock);
    bool aloud = failure.aloud && !failure.code;
    if (!failure.code) {
        failure.code = code;
        memcpy(failure.message, message, sizeof message);
    }
    pthread_mutex_unlock(&failure.lock);
    if (aloud)
        tt_failure_say(message, "; the program goes on without capture");
    return code;
}

int tt_capture_error(char *message, size_t size)
{
    tt_host_state saved = tt_enter();
    pthread_mutex_lock(&failure.lock);
    int code = failure.code;
    if (message)
        snprintf(message, size, "%s", failure.message);
    pthread_mutex_unlock(&failure.lock);
    tt_leave(saved);
    return code;
}

int tt_failure_code(void)
{
    return tt_capture_error(NULL, 0);
}

void tt_failure_before_fork(void)
{
    pthread_mutex_lock(&failure.lock);
}

void tt_failure_after_fork(void)
{
    pthread_mutex_unlock(&failure.lock);
}
