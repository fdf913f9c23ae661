#include "adapters/cupti/buffers.h"

#include <errno.h>
#include <stdatomic.h>
#include <tracetool/capture.h>
#include <unistd.h>

#include "adapters/cupti/decode.h"
#include "base/vec.h"

enum {
    /* Some 120 launches. CUPTI keeps a buffer while any work in it is unfinished, which on a busy device is until it is
       full, so a larger one would be more for a kill to lose. */
    BUFFER_SIZE = 32 << 10,
    MAX_LENT = 128 << 20,
    FIRST_TO_TAKE_REFUSAL = 27, /* Before CUDA 12.9, CUPTI can crash if it is refused a buffer. */
};

static struct {
    const tt_cupti *cupti;
    pid_t pid;
    atomic_size_t lent;
    _Atomic uint64_t traffic;
} pool;

/* On the program's threads, under CUPTI's lock. A profiler that takes over is handed the buffers that are still out,
 * and is likely to pass them to free. */
static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;
    bool refuse = pool.lent + BUFFER_SIZE > MAX_LENT && pool.cupti->version >= FIRST_TO_TAKE_REFUSAL;
    *buffer = refuse ? NULL : malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *max_records = 0;
    pool.lent += *size;
    pool.traffic++;
    errno = saved_errno;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream;
    int saved_errno = errno;
    pool.traffic++;
    /* In a forked child the records are the parent's, and the decoder's lock may be held for good. */
    if (buffer && used && tt_capturing() && pool.pid == getpid())
        tt_decode(buffer, used);
    free(buffer);
    /* It may be left over from an earlier profiler. */
    size_t lent = pool.lent;
    while (!atomic_compare_exchange_weak(&pool.lent, &lent, lent - TT_MIN(lent, size)))
        continue;
    errno = saved_errno;
}

CUptiResult tt_buffers_offer(const tt_cupti *cupti)
{
    if (!pool.cupti) {
        pool.cupti = cupti;
        pool.pid = getpid();
    }
    return cupti->register_callbacks(lend, take_back);
}

bool tt_buffers_are_lent(void)
{
    return pool.lent != 0;
}

uint64_t tt_buffers_traffic(void)
{
    return pool.traffic;
}

void tt_buffers_count_dropped(void)
{
    size_t dropped = 0;
    if (pool.cupti->take_dropped(NULL, 0, &dropped) == CUPTI_SUCCESS)
        tt_decode_lose(dropped);
}
