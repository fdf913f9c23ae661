#include "adapters/cupti/session.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <tracetool/capture.h>

#include "adapters/cupti/buffers.h"
#include "adapters/cupti/decode.h"
#include "adapters/cupti/graphs.h"
#include "adapters/cupti/tracing.h"
#include "base/now.h"
#include "base/spawn.h"
#include "format/event.h"

enum { PERIOD_MS = 200, GRACE_MS = 80, GRACE_STEP_MS = 5, EXIT_TIMEOUT_S = 3 };

static struct {
    const tt_driver *driver;
    const tt_cupti *cupti;
    pthread_t collector;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool is_ending;
    bool was_ours; /* The collector's result. */
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* False once the session is ending. */
static bool await_period(void)
{
    struct timespec until = tt_deadline(CLOCK_MONOTONIC, PERIOD_MS * INT64_C(1000000));
    pthread_mutex_lock(&session.lock);
    while (!session.is_ending && pthread_cond_timedwait(&session.wake, &session.lock, &until) == 0)
        continue;
    bool goes_on = !session.is_ending;
    pthread_mutex_unlock(&session.lock);
    return goes_on;
}

/* A flush that is not forced returns only buffers whose work has finished. A profiler that has taken over would get
 * them instead, nearly empty, and may keep them all. So while CUPTI is silent, flushes become ever rarer. */
static void flush_periodically(void)
{
    uint64_t traffic = 0, silent_periods = 0, next_try = 0;
    bool knows_devices = false;
    /* The first flush also ends the use of any buffer that an earlier profiler left. */
    for (bool is_first = true; await_period(); is_first = false) {
        tt_decode_keep_time();
        tt_tracing_follow(); /* The capture may have failed. */
        tt_buffers_end_period();
        uint64_t latest = tt_buffers_traffic();
        if (latest != traffic) {
            silent_periods = next_try = 0;
            knows_devices = knows_devices || tt_driver_note_devices(session.driver);
            tt_buffers_count_dropped();
        }
        traffic = latest;
        if (silent_periods++ >= next_try && (is_first || tt_buffers_are_lent())) {
            session.cupti->flush(0);
            next_try = silent_periods + silent_periods / 2;
        }
    }
}

/* Running work gets a moment to finish, but no synchronisation, which could take for ever. Returns whether records
 * still come to us: asking for the devices makes one. */
static bool flush_finally(void)
{
    uint64_t traffic = tt_buffers_traffic();
    bool made_a_record = tt_driver_note_devices(session.driver);
    int64_t until = tt_monotonic_ns() + GRACE_MS * INT64_C(1000000);
    session.cupti->flush(0);
    while (tt_buffers_are_lent() && tt_monotonic_ns() < until) {
        nanosleep(&(struct timespec){.tv_nsec = GRACE_STEP_MS * 1000000}, NULL);
        session.cupti->flush(0);
    }
    if (tt_buffers_are_lent())
        session.cupti->flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (made_a_record && tt_buffers_traffic() == traffic)
        return false;
    tt_buffers_count_dropped();
    return true;
}

static void *collect(void *unused)
{
    pthread_setname_np(pthread_self(), "tracetool-cuda");
    flush_periodically();
    session.was_ours = flush_finally();
    tt_set_metadata(TT_CUDA_RECORDS_KEY, "collected");
    return unused;
}

static bool start_collector(tt_why *why)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&session.wake, &attributes);
    pthread_condattr_destroy(&attributes);
    session.is_ending = false;

    int error = tt_spawn(&session.collector, collect, NULL);
    if (error)
        snprintf(why->text, sizeof why->text, "a thread could not be started: %s", strerror(error));
    else
        tt_set_metadata(TT_CUDA_RECORDS_KEY, TT_CUDA_RECORDS_PENDING);
    return !error;
}

static void ask_collector_to_end(void)
{
    pthread_mutex_lock(&session.lock);
    session.is_ending = true;
    pthread_cond_signal(&session.wake);
    pthread_mutex_unlock(&session.lock);
}

static bool switch_on(const tt_cupti *c, bool is_light, tt_why *why)
{
    return tt_cupti_did(c, c->set_thread_ids(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM), "use the system's thread ids",
                        why) &&
           tt_cupti_did(c, tt_buffers_offer(c), "take buffers", why) && tt_tracing_begin(c, is_light, why);
}

/* Not cuptiFinalize, which is unsafe while other threads use CUDA, and with graphs. */
static void switch_off(const tt_cupti *c)
{
    tt_tracing_end();
    if (tt_buffers_are_lent())
        c->flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    tt_buffers_release();
    c->set_thread_ids(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
}

bool tt_session_begin(const tt_driver *driver, const tt_cupti *cupti, bool is_light, tt_why *why)
{
    /* After a session of ours, CUPTI may still count the kinds of the calls that we traced. */
    if (!tt_cupti_is_free(cupti, why) || (!session.cupti && !tt_cupti_is_idle(cupti, why)))
        return false;
    session.driver = driver;
    session.cupti = cupti;
    tt_decode_begin(cupti);
    if (switch_on(cupti, is_light, why) && start_collector(why)) {
        tt_graphs_watch(cupti, is_light);
        return true;
    }
    switch_off(cupti);
    return false;
}

bool tt_session_end(void)
{
    ask_collector_to_end();
    pthread_join(session.collector, NULL);
    pthread_cond_destroy(&session.wake);
    if (session.was_ours)
        switch_off(session.cupti);
    tt_tracing_leave();
    tt_graphs_unwatch();
    return session.was_ours;
}

bool tt_session_end_at_exit(void)
{
    struct timespec until = tt_deadline(CLOCK_REALTIME, EXIT_TIMEOUT_S * TT_NS_PER_SECOND);
    tt_tracing_leave();
    ask_collector_to_end();
    return pthread_timedjoin_np(session.collector, NULL, &until) != 0 || session.was_ours;
}
