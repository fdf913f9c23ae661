#include "cupti/buffers.h"

#include <errno.h>
#include <stdatomic.h>
#include <time.h>
#include <tracetool/capture.h>
#include <unistd.h>

#include "cupti/decode.h"
#include "format/vec.h"

enum {
    SMALLEST = 8 << 10,
    LARGEST = 1 << 20,
    MAX_LENT = 128 << 20,
    FILL_MS = 200,
    FIRST_TO_TAKE_REFUSAL = 27, /* Before CUDA 12.9, CUPTI can crash if it is refused a buffer. */
};

static struct {
    const tt_cupti *cupti;
    pid_t pid;
    atomic_size_t lent, last_size;
    _Atomic uint64_t traffic, last_ms;
} pool;

/* CUPTI keeps a buffer while any work in it is unfinished, which on a busy device is until it is full. So that a kill
 * loses little, the size follows the rate of records. */
static size_t next_size(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    uint64_t took = ms - atomic_exchange(&pool.last_ms, ms);
    size_t size = pool.last_size;
    if (took < FILL_MS / 4)
        size *= 2;
    for (; took > FILL_MS / 2 && size > SMALLEST; took /= 2)
        size /= 2;
    return pool.last_size = TT_MIN(TT_MAX(size, SMALLEST), LARGEST);
}

/* On the program's threads, under CUPTI's lock. A profiler that takes over is handed the buffers that are still out,
 * and is likely to pass them to free. */
static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;
    size_t wanted = next_size();
    bool refuse = pool.lent + wanted > MAX_LENT && pool.cupti->version >= FIRST_TO_TAKE_REFUSAL;
    *buffer = refuse ? NULL : malloc(wanted);
    *size = *buffer ? wanted : 0;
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
