#include "core/scribe.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "core/failure.h"
#include "core/feed.h"
#include "core/registry.h"
#include "core/spawn.h"
#include "core/thread.h"

struct tt_scribe {
    pthread_t thread;
    tt_logfile *file;
    void (*on_failure)(void);
    atomic_bool flush_wanted, stop_wanted, gone;
    tt_bell flushed;
    /* Held except while it sleeps or writes, so that a fork never catches it allocating or with its memory half
     * updated. */
    pthread_mutex_t busy;

    /* The rest is the thread's own. */
    tt_log_writer *writer;
    tt_feed *feed;
    tt_timeline start;
    bool narrow;
};

static bool write_bytes(void *context, const void *bytes, size_t len)
{
    tt_scribe *scribe = context;
    pthread_mutex_unlock(&scribe->busy);
    int error = tt_logfile_write(scribe->file, bytes, len);
    pthread_mutex_lock(&scribe->busy);
    if (error)
        tt_failure_note(error, "cannot write %s", scribe->file->path);
    return !error;
}

static tt_ring *ring_at(void *unused, size_t index, uint64_t *capacity)
{
    (void)unused;
    return tt_rings_at(index, capacity);
}

static tt_ledger *hold_ledger(void *unused, tt_ring_context *context)
{
    (void)unused;
    (void)context;
    return tt_registry_lock();
}

static void release_ledger(void *unused)
{
    (void)unused;
    tt_registry_unlock();
}

/* After pthread_exit in main, a process ends with its last thread, and that must not wait for this one. The kernel
 * counts threads, the dead main one included, in the links of the task folder. */
static bool is_last_thread(void)
{
    struct stat tasks;
    char target;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 2 &&
           readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT;
}

static bool write_until_stopped(tt_scribe *scribe)
{
    for (int64_t deadline = 0;;) {
        bool overdue = tt_monotonic_ns() >= deadline, flush = scribe->flush_wanted;
        bool failed = tt_failure_code() != 0, last = failed || scribe->stop_wanted || (overdue && is_last_thread());
        if (overdue)
            deadline = tt_monotonic_ns() + TT_BLOCK_AGE_NS;
        if (!tt_feed_run(scribe->feed, tt_ticks_boundary(), overdue || flush || last))
            return false;
        if (last)
            return !failed;
        if (flush) {
            scribe->flush_wanted = false;
            tt_bell_ring(&scribe->flushed);
        }
        pthread_mutex_unlock(&scribe->busy);
        tt_bell_wait(&tt_rings_bell, deadline - tt_monotonic_ns());
        pthread_mutex_lock(&scribe->busy);
    }
}

static bool write_log(tt_scribe *scribe)
{
    scribe->writer = tt_log_writer_new((tt_log_sink){.write = write_bytes, .context = scribe});
    tt_feed_source source = {.ring_at = ring_at, .hold = hold_ledger, .release = release_ledger};
    scribe->feed = scribe->writer ? tt_feed_new(source, scribe->writer, scribe->start, scribe->narrow) : NULL;
    return scribe->feed && write_until_stopped(scribe) && tt_log_stream_close(tt_feed_stream(scribe->feed)) &&
           tt_log_writer_finish(scribe->writer);
}

static void *run(void *context)
{
    tt_scribe *scribe = context;
    tt_enter(); /* For good: an event from this thread could wait for room that only it can make. */
    pthread_setname_np(pthread_self(), "tracetool");
    pthread_mutex_lock(&scribe->busy);
    if (!write_log(scribe)) {
        tt_failure_note(ENOMEM, "cannot encode %s", scribe->file->path); /* Unless there is another reason. */
        scribe->on_failure();
    }
    pthread_mutex_unlock(&scribe->busy);
    scribe->gone = true;
    tt_bell_ring(&scribe->flushed);
    return NULL;
}

static void destroy(tt_scribe *scribe)
{
    tt_feed_free(scribe->feed);
    tt_log_writer_free(scribe->writer);
    free(scribe);
}

tt_scribe *tt_scribe_start(tt_logfile *file, bool narrow, void (*on_failure)(void))
{
    tt_scribe *scribe = calloc(1, sizeof *scribe);
    int error = ENOMEM;
    if (scribe) {
        scribe->file = file;
        scribe->on_failure = on_failure;
        pthread_mutex_init(&scribe->busy, NULL);
        scribe->narrow = narrow;
        tt_timeline_start(&scribe->start);
        error = tt_spawn(&scribe->thread, run, scribe);
    }
    if (error) {
        free(scribe);
        tt_failure_note(error, "cannot start a thread to write %s", file->path);
        return NULL;
    }
    tt_scribe_flush(scribe);
    return scribe;
}

void tt_scribe_flush(tt_scribe *scribe)
{
    scribe->flush_wanted = true;
    tt_bell_ring(&tt_rings_bell);
    while (scribe->flush_wanted && !scribe->gone)
        tt_bell_wait(&scribe->flushed, TT_FOR_EVER);
}

void tt_scribe_stop(tt_scribe *scribe)
{
    scribe->stop_wanted = true;
    tt_bell_ring(&tt_rings_bell);
    pthread_join(scribe->thread, NULL);
    destroy(scribe);
}

void tt_scribe_before_fork(tt_scribe *scribe)
{
    pthread_mutex_lock(&scribe->busy);
}

void tt_scribe_after_fork(tt_scribe *scribe, bool in_child)
{
    pthread_mutex_unlock(&scribe->busy);
    if (in_child)
        destroy(scribe);
}
