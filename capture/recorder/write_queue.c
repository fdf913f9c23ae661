#include "recorder/write_queue.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/now.h"
#include "base/vec.h"

enum { LARGE_WRITE = 4 << 20 };

struct tt_outlet {
    tt_sink sink;
    size_t limit;
    long pause_ns;
    pthread_t thread;
    int changed;
    bool is_full;
    char reason[TT_SINK_REASON_SIZE]; /* Never changes once the state points to it. */
    pthread_mutex_t lock;             /* For the rest. */
    pthread_cond_t wanted;
    tt_buf waiting;
    uint64_t put;
    bool is_due, is_finishing;
    tt_outlet_state state;
};

/* Trades an empty buffer for all that waits, if that is due within `wait_ns`. False if that is the last. */
static bool take(tt_outlet *o, tt_buf *buffer, long wait_ns)
{
    struct timespec end = tt_deadline(CLOCK_MONOTONIC, wait_ns);
    pthread_mutex_lock(&o->lock);
    while (!o->is_due && pthread_cond_timedwait(&o->wanted, &o->lock, &end) == 0)
        continue;
    if (o->is_due) {
        tt_buf full = o->waiting;
        o->waiting = *buffer;
        *buffer = full;
    }
    o->is_due = false;
    bool has_more = !o->is_finishing;
    pthread_mutex_unlock(&o->lock);
    return has_more;
}

static void publish(tt_outlet *o, const tt_outlet_state *state)
{
    pthread_mutex_lock(&o->lock);
    o->state = *state;
    pthread_mutex_unlock(&o->lock);
    eventfd_write(o->changed, 1);
}

static void *run(void *context)
{
    tt_outlet *o = context;
    tt_outlet_state state = {.sink.room = UINT64_MAX};
    tt_buf buffer = {0};
    for (bool has_more = true; has_more; publish(o, &state)) {
        has_more = take(o, &buffer, state.sink.has_work && !state.failure ? 0 : o->pause_ns);
        if (buffer.len && !state.failure && !o->sink.write(o->sink.context, buffer.at, buffer.len, o->reason))
            state.failure = o->reason;
        state.written += state.failure ? 0 : buffer.len;
        if (o->sink.tend && !state.failure && !o->sink.tend(o->sink.context, &state.sink, o->reason))
            state.failure = o->reason;
        buffer.len = 0;
        if (buffer.cap > 4 * (size_t)LARGE_WRITE || !has_more) { /* What a stall took is given back. */
            free(buffer.at);
            buffer = (tt_buf){0};
        }
    }
    char second_reason[TT_SINK_REASON_SIZE];
    state.size = state.written;
    if (!o->sink.close(o->sink.context, &state.size, state.failure ? second_reason : o->reason))
        state.failure = o->reason;
    state.is_finished = true;
    publish(o, &state);
    return NULL;
}

int tt_outlet_open(tt_sink sink, size_t limit, long pause_ns, tt_outlet **out)
{
    tt_outlet *o = malloc(sizeof *o);
    if (!o)
        return ENOMEM;
    *o = (tt_outlet){.sink = sink,
                     .limit = limit,
                     .pause_ns = pause_ns,
                     .changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&o->wanted, &steady);
    int error = o->changed < 0 ? errno : 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = error ? error : pthread_create(&o->thread, NULL, run, o);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        *out = o;
        return 0;
    }
    if (o->changed >= 0)
        close(o->changed);
    free(o);
    return error;
}

static void wake(tt_outlet *o)
{
    o->is_due = true;
    pthread_cond_signal(&o->wanted);
}

bool tt_outlet_put(tt_outlet *o, const void *bytes, size_t len)
{
    pthread_mutex_lock(&o->lock);
    tt_buf_add(&o->waiting, bytes, len);
    bool ok = !o->waiting.failed;
    o->put += ok ? len : 0;
    if (o->waiting.len >= TT_MIN(LARGE_WRITE, o->limit / 4))
        wake(o);
    pthread_mutex_unlock(&o->lock);
    return ok;
}

bool tt_outlet_has_room(tt_outlet *o)
{
    pthread_mutex_lock(&o->lock);
    uint64_t limit = TT_MIN(o->limit, o->state.sink.room);
    o->is_full = o->put - o->state.written >= (o->is_full ? limit / 2 : limit);
    pthread_mutex_unlock(&o->lock);
    return !o->is_full;
}

uint64_t tt_outlet_send(tt_outlet *o)
{
    pthread_mutex_lock(&o->lock);
    if (o->waiting.len)
        wake(o);
    pthread_mutex_unlock(&o->lock);
    return o->put;
}

void tt_outlet_finish(tt_outlet *o)
{
    pthread_mutex_lock(&o->lock);
    o->is_finishing = true;
    wake(o);
    pthread_mutex_unlock(&o->lock);
}

int tt_outlet_fd(const tt_outlet *o)
{
    return o->changed;
}

tt_outlet_state tt_outlet_look(tt_outlet *o)
{
    eventfd_t count;
    eventfd_read(o->changed, &count);
    pthread_mutex_lock(&o->lock);
    tt_outlet_state state = o->state;
    pthread_mutex_unlock(&o->lock);
    return state;
}

void tt_outlet_free(tt_outlet *o)
{
    pthread_join(o->thread, NULL);
    close(o->changed);
    free(o->waiting.at);
    free(o);
}
