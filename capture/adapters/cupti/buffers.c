#include "adapters/cupti/buffers.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <tracetool/capture.h>
#include <unistd.h>

#include "adapters/cupti/decode.h"
#include "base/map.h"

/* NVIDIA advises 1 to 10 MB, since each new buffer stalls a launch. But CUPTI keeps a buffer while any work in it is
 * unfinished, which on a busy device is until it is full, and a kill loses it. So the size follows the rate of records:
 * a few buffers a second, which is megabytes each wherever launching is what costs. */
enum {
    LEAST_SIZE = 32 << 10, /* Some 120 launches. */
    MOST_SIZE = 4 << 20,
    MAX_LENT = 128 << 20,
    FIRST_TO_TAKE_REFUSAL = 27, /* Before CUDA 12.9, CUPTI can crash if it is refused a buffer. */
};

static struct {
    const tt_cupti *cupti;
    pid_t pid;
    atomic_size_t lent;
    _Atomic uint64_t traffic;
    pthread_mutex_t lock; /* Guards the rest. Nothing of CUPTI's is called under it. */
    tt_map loans;         /* Sizes, by address. */
    size_t size;
    uint8_t *spares[4]; /* Of that size. Their pages are in place, where fresh ones would fault in a launch. */
    size_t spare_count;
    size_t bytes_back, earlier_bytes_back; /* In this period, and in the one before. */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .size = LEAST_SIZE};

static void drop_spares(void)
{
    while (pool.spare_count)
        free(pool.spares[--pool.spare_count]);
}

/* From malloc: a profiler that takes over is handed the buffers that are still out, and may pass them to free. */
static uint8_t *new_loan(void)
{
    if (pool.lent + pool.size > MAX_LENT && pool.cupti->version >= FIRST_TO_TAKE_REFUSAL)
        return NULL;
    uint8_t *buffer = pool.spare_count ? pool.spares[--pool.spare_count] : malloc(pool.size);
    if (buffer && tt_map_put(&pool.loans, (uintptr_t)buffer, 0, (uint32_t)pool.size))
        return buffer;
    free(buffer);
    return NULL;
}

/* In a forked child the records are the parent's, and any lock may be held for good. */
static bool is_fork(void)
{
    return pool.pid != getpid();
}

/* On the program's threads, under CUPTI's lock. */
static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;
    *max_records = 0;
    if (is_fork()) {
        *buffer = malloc(LEAST_SIZE);
        *size = *buffer ? LEAST_SIZE : 0;
    } else {
        pthread_mutex_lock(&pool.lock);
        *buffer = new_loan();
        *size = *buffer ? pool.size : 0;
        pool.lent += *size;
        pthread_mutex_unlock(&pool.lock);
    }
    pool.traffic++;
    errno = saved_errno;
}

static void retire(uint8_t *buffer, size_t size, size_t used)
{
    pthread_mutex_lock(&pool.lock);
    bool is_spare = size == pool.size && pool.spare_count < TT_COUNT(pool.spares);
    if (is_spare)
        pool.spares[pool.spare_count++] = buffer;
    pool.bytes_back += used;
    pool.lent -= size;
    pthread_mutex_unlock(&pool.lock);
    if (!is_spare)
        free(buffer);
}

/* A buffer that we did not lend is an earlier profiler's, which owns its memory and its records. */
static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream;
    if (is_fork())
        return;
    int saved_errno = errno;
    pool.traffic++;
    pthread_mutex_lock(&pool.lock);
    size = tt_map_take(&pool.loans, (uintptr_t)buffer, 0);
    pthread_mutex_unlock(&pool.lock);
    if (size != TT_NONE) {
        if (used && tt_capturing())
            tt_decode(buffer, used);
        retire(buffer, size, used);
    } else if (used) {
        tt_decode_lose(1); /* CUPTI may have gone on filling it, with records that we asked for. */
    }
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

void tt_buffers_end_period(void)
{
    pthread_mutex_lock(&pool.lock);
    size_t size = LEAST_SIZE, steady = TT_MIN(pool.bytes_back, pool.earlier_bytes_back); /* A burst does not count. */
    while (size < MOST_SIZE && 2 * size <= steady)
        size *= 2;
    size = TT_MAX(size, pool.size / 2);
    if (size != pool.size)
        drop_spares();
    pool.size = size;
    pool.earlier_bytes_back = pool.bytes_back;
    pool.bytes_back = 0;
    pthread_mutex_unlock(&pool.lock);
}

void tt_buffers_release(void)
{
    pthread_mutex_lock(&pool.lock);
    drop_spares();
    pthread_mutex_unlock(&pool.lock);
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
