#include "adapters/python/rss.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include <tracetool/adapter.h>

#include "base/vec.h"

enum { FIRST_STEPS = 100, TIME_PER_COST = 1000 };

static struct {
    tt_name name;
    unsigned steps;
    uint64_t last, cost; /* By tt_now. */
} rss;

void tt_rss_reset(void)
{
    rss.steps = 0;
}

/* Negative if it cannot be told. The file is not kept open: a program may close any descriptor, and reuse its number.
 */
static int64_t resident_bytes(void)
{
    char text[128];
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    ssize_t len = read(file, text, sizeof text - 1);
    close(file);
    text[TT_MAX(len, 0)] = '\0';
    const char *second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : -1;
}

void tt_rss_emit(void)
{
    uint64_t start = tt_now();
    if (!tt_recording() || (rss.steps == FIRST_STEPS && start - rss.last < TIME_PER_COST * rss.cost))
        return;
    int saved = errno;
    int64_t bytes = resident_bytes();
    errno = saved;
    rss.last = tt_now();
    /* A reading during which the thread was descheduled must not silence the counter for seconds. */
    rss.cost = rss.steps ? TT_MIN(rss.last - start, 2 * rss.cost + 1) : rss.last - start;
    if (rss.steps < FIRST_STEPS)
        rss.steps++;
    if (!rss.name.id)
        rss.name = tt_define_name("rss");
    if (bytes >= 0)
        tt_emit_counter(rss.name, bytes);
}
