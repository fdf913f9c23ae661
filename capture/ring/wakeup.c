#include "ring/wakeup.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void futex(tt_bell *bell, int operation, unsigned value, const struct timespec *timeout)
{
    int saved = errno;
    syscall(SYS_futex, &bell->rung, operation, value, timeout, NULL, 0);
    errno = saved;
}

void tt_bell_ring(tt_bell *bell)
{
    if (!atomic_exchange(&bell->rung, 1))
        futex(bell, FUTEX_WAKE, 1, NULL);
}

void tt_bell_wait(tt_bell *bell, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
    if (timeout_ns > 0 && !atomic_load(&bell->rung))
        futex(bell, FUTEX_WAIT, 0, &timeout);
    atomic_exchange(&bell->rung, 0);
}
