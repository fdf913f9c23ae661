#include "ring/wakeup.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void futex(tt_wakeup *wakeup, int operation, unsigned value, const struct timespec *timeout)
{
    int saved = errno;
    syscall(SYS_futex, &wakeup->is_signalled, operation, value, timeout, NULL, 0);
    errno = saved;
}

void tt_wakeup_signal(tt_wakeup *wakeup)
{
    if (!atomic_exchange(&wakeup->is_signalled, 1))
        futex(wakeup, FUTEX_WAKE, 1, NULL);
}

void tt_wakeup_wait(tt_wakeup *wakeup, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
    if (timeout_ns > 0 && !atomic_load(&wakeup->is_signalled))
        futex(wakeup, FUTEX_WAIT, 0, &timeout);
    atomic_exchange(&wakeup->is_signalled, 0);
}
