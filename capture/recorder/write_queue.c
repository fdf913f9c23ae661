#include "recorder/write_queue.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/now.h"
#include "base/vec.h"

enum { LARGE_WRITE = 4 << 20 };

struct tt_write_queue {
    tt_sink sink;
    size_t limit;
    long pause_ns;
    pthread_t thread;
    int changed;
    bool is_full;
    char reason[TT_SINK_REASON_SIZE]; /* Never changes once the state points to it. */
    pthread_mutex_t lock;             /* Guards the fields that follow it. */
    pthread_cond_t wanted;
    tt_buf waiting;
    uint64_t put;
    bool is_due, is_finishing;
    tt_write_queue_state state;
};

/* Trades an empty buffer for all that waits, if that is due within `wait_ns`. False if that is the last. */
static bool take(tt_write_queue *q, tt_buf *buffer, long wait_ns)
{
    struct timespec end = tt_deadline(CLOCK_MONOTONIC, wait_ns);
    pthread_mutex_lock(&q->lock);
    while (!q->is_due && pthread_cond_timedwait(&q->wanted, &q->lock, &end) == 0)
        continue;
    if (q->is_due) {
        tt_buf full = q->waiting;
        q->waiting = *buffer;
        *buffer = full;
    }
    q->is_due = false;
    bool has_more = !q->is_finishing;
    pthread_mutex_unlock(&q->lock);
    return has_more;
}

static void publish(tt_write_queue *q, const tt_write_queue_state *state)
{
    pthread_mutex_lock(&q->lock);
    q->state = *state;
    pthread_mutex_unlock(&q->lock);
    eventfd_write(q->changed, 1);
}

static void *run(void *context)
{
    tt_write_queue *q = context;
    tt_write_queue_state state = {.sink.room = UINT64_MAX};
    tt_buf buffer = {0};
    for (bool has_more = true; has_more; publish(q, &state)) {
        has_more = take(q, &buffer, state.sink.has_work && !state.failure ? 0 : q->pause_ns);
        if (buffer.len && !state.failure && !q->sink.write(q->sink.context, buffer.at, buffer.len, q->reason))
            state.failure = q->reason;
        if (!state.failure)
            state.written += buffer.len;
        if (q->sink.tend && !state.failure && !q->sink.tend(q->sink.context, &state.sink, q->reason))
            state.failure = q->reason;
        buffer.len = 0;
        if (buffer.cap > 4 * (size_t)LARGE_WRITE || !has_more) { /* What a stall took is given back. */
            free(buffer.at);
            buffer = (tt_buf){0};
        }
    }
    char second_reason[TT_SINK_REASON_SIZE];
    state.size = state.written;
    if (!q->sink.close(q->sink.context, &state.size, state.failure ? second_reason : q->reason))
        state.failure = q->reason;
    state.is_finished = true;
    publish(q, &state);
    return NULL;
}

int tt_write_queue_open(tt_sink sink, size_t limit, long pause_ns, tt_write_queue **out)
{
    tt_write_queue *q = malloc(sizeof *q);
    if (!q)
        return ENOMEM;
    *q = (tt_write_queue){.sink = sink,
                          .limit = limit,
                          .pause_ns = pause_ns,
                          .changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&q->wanted, &steady);
    int error = q->changed < 0 ? errno : 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!error)
        error = pthread_create(&q->thread, NULL, run, q);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        *out = q;
        return 0;
    }
    if (q->changed >= 0)
        close(q->changed);
    free(q);
    return error;
}

static void wake(tt_write_queue *q)
{
    q->is_due = true;
    pthread_cond_signal(&q->wanted);
}

bool tt_write_queue_put(tt_write_queue *q, const void *bytes, size_t len)
{
    pthread_mutex_lock(&q->lock);
    tt_buf_add(&q->waiting, bytes, len);
    bool ok = !q->waiting.failed;
    if (ok)
        q->put += len;
    if (q->waiting.len >= TT_MIN(LARGE_WRITE, q->limit / 4))
        wake(q);
    pthread_mutex_unlock(&q->lock);
    return ok;
}

bool tt_write_queue_has_room(tt_write_queue *q)
{
    pthread_mutex_lock(&q->lock);
    uint64_t limit = TT_MIN(q->limit, q->state.sink.room);
    q->is_full = q->put - q->state.written >= (q->is_full ? limit / 2 : limit);
    pthread_mutex_unlock(&q->lock);
    return !q->is_full;
}

uint64_t tt_write_queue_send(tt_write_queue *q)
{
    pthread_mutex_lock(&q->lock);
    if (q->waiting.len)
        wake(q);
    pthread_mutex_unlock(&q->lock);
    return q->put;
}

void tt_write_queue_finish(tt_write_queue *q)
{
    pthread_mutex_lock(&q->lock);
    q->is_finishing = true;
    wake(q);
    pthread_mutex_unlock(&q->lock);
}

int tt_write_queue_fd(const tt_write_queue *q)
{
    return q->changed;
}

tt_write_queue_state tt_write_queue_get_state(tt_write_queue *q)
{
    eventfd_t count;
    eventfd_read(q->changed, &count);
    pthread_mutex_lock(&q->lock);
    tt_write_queue_state state = q->state;
    pthread_mutex_unlock(&q->lock);
    return state;
}

void tt_write_queue_free(tt_write_queue *q)
{
    pthread_join(q->thread, NULL);
    close(q->changed);
    free(q->waiting.at);
    free(q);
}
