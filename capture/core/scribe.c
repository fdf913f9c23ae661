#include "core/scribe.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "core/drain.h"
#include "core/failure.h"
#include "core/registry.h"
#include "core/thread.h"
#include "core/ticks.h"

/* A block is written when it is full or this old: the more iterations it holds, the better it compresses. */
#define BLOCK_AGE_NS INT64_C(900000000)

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
    tt_log_stream *stream;
    tt_timeline timeline;
    tt_drain drain;
    uint64_t metadata_revision;
    size_t count;
    tt_event block[TT_MAX_BLOCK_EVENTS];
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

/* Writes the events gathered so far. Later ones will be given no tick before `until`. */
static bool write_block(tt_scribe *scribe, int64_t until)
{
    size_t count = scribe->count;
    scribe->count = 0;
    scribe->drain.floor = until;
    tt_clock clock = tt_timeline_extend(&scribe->timeline, until);
    return tt_registry_describe(scribe->stream, scribe->block, count, &scribe->metadata_revision) &&
           tt_log_stream_write(scribe->stream, scribe->block, count, clock);
}

/* Gathers every event up to the present, and writes the blocks that fill; with `all`, also the last one. */
static bool drain_rings(tt_scribe *scribe, bool all)
{
    tt_drain *drain = &scribe->drain;
    if (tt_ticks_boundary() < drain->floor) { /* A suspended machine may come back with its counter reset. */
        if (!write_block(scribe, drain->floor))
            return false;
        tt_timeline_restart(&scribe->timeline);
        drain->floor = scribe->timeline.last.tick;
    }
    int64_t watermark = tt_ticks_boundary();
    for (tt_ring *ring; (ring = tt_rings_at(drain->cursors.len));)
        if (!tt_drain_add(drain, ring))
            return false;
    tt_drain_begin(drain, watermark);
    for (;;) {
        scribe->count += tt_drain_read(drain, scribe->block + scribe->count, TT_MAX_BLOCK_EVENTS - scribe->count);
        if (scribe->count < TT_MAX_BLOCK_EVENTS)
            return !all || write_block(scribe, TT_MAX(watermark, drain->floor));
        if (!write_block(scribe, drain->floor))
            return false;
    }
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
            deadline = tt_monotonic_ns() + BLOCK_AGE_NS;
        if (!drain_rings(scribe, overdue || flush || last))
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
    scribe->stream = scribe->writer ? tt_log_stream_new(scribe->writer) : NULL;
    return scribe->stream && tt_log_stream_meta(scribe->stream, TT_STR("tt.format"), TT_STR("capture")) &&
           tt_log_stream_meta(scribe->stream, TT_STR("tt.digits"), TT_STR("9")) && write_until_stopped(scribe) &&
           tt_log_stream_close(scribe->stream) && tt_log_writer_finish(scribe->writer);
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

/* The thread is born with every signal blocked, so it takes none of the program's, and those that its own writes
 * raise stay pending until they die with it. */
static int spawn(tt_scribe *scribe)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&scribe->thread, NULL, run, scribe);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void destroy(tt_scribe *scribe)
{
    tt_log_stream_free(scribe->stream);
    tt_log_writer_free(scribe->writer);
    tt_drain_free(&scribe->drain);
    free(scribe);
}

tt_scribe *tt_scribe_start(tt_logfile *file, void (*on_failure)(void))
{
    tt_scribe *scribe = calloc(1, sizeof *scribe);
    int error = ENOMEM;
    if (scribe) {
        scribe->file = file;
        scribe->on_failure = on_failure;
        pthread_mutex_init(&scribe->busy, NULL);
        tt_timeline_start(&scribe->timeline);
        scribe->drain = (tt_drain){.track_of = tt_registry_track, .floor = scribe->timeline.last.tick};
        error = spawn(scribe);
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
