#include "thread/writer_thread.h"
#include "thread/wait.h"

#include <errno.h>
#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/spawn.h"
#include "disk/locate.h"
#include "disk/room.h"
#include "thread/failure.h"
#include "thread/link.h"
#include "thread/registry.h"
#include "thread/thread.h"
#include "writer/collector.h"

/* Outside the scribe, which may be freed under a signal handler's feet. */
static atomic_bool is_writing, is_dying;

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
    tt_room room;
    size_t largest_write;
    bool is_overwritten; /* What is written is of no use until the log has been started again. */
    bool has_lacked_room;
};

static void locate(tt_scribe *scribe, bool at_once)
{
    char line[TT_LOCATE_LINE_SIZE];
    tt_log_place place = tt_logfile_locate(scribe->file, at_once, line);
    scribe->is_overwritten |= place == TT_LOG_OVERWRITTEN;
    if (place >= TT_LOG_COPIED)
        scribe->room = tt_room_measure(scribe->file->fd, scribe->file->path, 1);
    if (line[0])
        tt_failure_say(line, "");
}

static bool write_bytes(void *context, const void *bytes, size_t len)
{
    tt_scribe *scribe = context;
    pthread_mutex_unlock(&scribe->busy);
    if (tt_logfile_is_touched(scribe->file))
        locate(scribe, true);
    int error = scribe->is_overwritten ? 0 : tt_logfile_write(scribe->file, bytes, len);
    pthread_mutex_lock(&scribe->busy);
    tt_pulse_beat(tt_link_pulse());
    scribe->largest_write = TT_MAX(scribe->largest_write, len);
    if (error)
        tt_failure_note(error, "cannot write %s", scribe->file->path);
    return !error;
}

/* What is left over takes a block with its checkpoint, and then the log's end. */
static bool has_room(void *context)
{
    enum { FOR_THE_END = 96 << 10 };
    tt_scribe *scribe = context;
    tt_pulse_beat(tt_link_pulse());
    if (!tt_logfile_is_ordinary(scribe->file))
        return true;
    pthread_mutex_unlock(&scribe->busy);
    uint64_t left = tt_room_left(&scribe->room, scribe->file->fd, scribe->file->size);
    bool is_enough = left >= 2 * scribe->largest_write + FOR_THE_END;
    if (!is_enough && !scribe->has_lacked_room)
        tt_failure_say(scribe->file->path, " has all the room that it may take, so further events are dropped and "
                                           "counted; under 'tracetool record' it would be thinned");
    pthread_mutex_lock(&scribe->busy);
    scribe->has_lacked_room |= !is_enough;
    return is_enough;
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

static bool keep_hold_of_log(tt_scribe *scribe, bool at_once)
{
    uint64_t gone;
    pthread_mutex_unlock(&scribe->busy);
    locate(scribe, at_once);
    pthread_mutex_lock(&scribe->busy);
    if (!scribe->is_overwritten)
        return true;
    scribe->is_overwritten = false;
    return tt_log_writer_restart(scribe->writer, &gone) && tt_feed_lose(scribe->feed, gone);
}

static bool write_until_stopped(tt_scribe *scribe)
{
    for (int64_t deadline = 0;;) {
        bool overdue = tt_monotonic_ns() >= deadline, flush = scribe->flush_wanted, failed = tt_failure_code() != 0;
        bool last = failed || scribe->stop_wanted || is_dying || (overdue && is_last_thread());
        if (overdue)
            deadline = tt_monotonic_ns() + TT_BLOCK_AGE_NS;
        tt_pulse_beat(tt_link_pulse());
        if ((overdue || last || scribe->is_overwritten) && !keep_hold_of_log(scribe, last))
            return false;
        if (!tt_feed_lose(scribe->feed, atomic_exchange(&tt_link_page()->lost, 0)) ||
            !tt_feed_run(scribe->feed, tt_ticks_boundary(), overdue || flush || last))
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

/* By this a copy of the log is known for one. */
static bool name_process(tt_log_stream *stream)
{
    uint64_t id;
    char text[24];
    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
        return true;
    snprintf(text, sizeof text, "%" PRIx64, id);
    return tt_log_stream_meta(stream, TT_STR("tt.process"), tt_cstr(text));
}

static bool write_log(tt_scribe *scribe)
{
    scribe->writer = tt_log_writer_new((tt_log_sink){.write = write_bytes, .context = scribe});
    tt_feed_source source = {scribe, ring_at, hold_ledger, release_ledger, has_room, 0};
    tt_feed *feed = scribe->writer ? tt_feed_new(source, scribe->writer, scribe->start, scribe->narrow) : NULL;
    scribe->feed = feed;
    return feed && name_process(tt_feed_stream(feed)) && write_until_stopped(scribe) &&
           tt_feed_lose(feed, tt_link_page()->deferred) &&
           (!is_dying || !tt_link_page()->step_is_empty || tt_feed_cancel_open_step(feed)) && tt_feed_finish(feed) &&
           tt_log_stream_close(tt_feed_stream(feed)) && tt_log_writer_finish(scribe->writer);
}

static void *run(void *context)
{
    tt_scribe *scribe = context;
    tt_enter(); /* For good: an event from this thread could wait for room that only it can make. */
    pthread_setname_np(pthread_self(), "tracetool");
    scribe->room = tt_room_measure(scribe->file->fd, scribe->file->path, 1);
    pthread_mutex_lock(&scribe->busy);
    if (!write_log(scribe)) {
        tt_failure_note(ENOMEM, "cannot encode %s", scribe->file->path); /* Unless there is another reason. */
        scribe->on_failure();
    }
    pthread_mutex_unlock(&scribe->busy);
    is_writing = false;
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
        is_writing = true;
        error = tt_spawn(&scribe->thread, run, scribe);
    }
    if (error) {
        is_writing = false;
        free(scribe);
        tt_failure_note(error, "cannot start a thread to write %s", file->path);
        return NULL;
    }
    tt_scribe_flush(scribe);
    return scribe;
}

/* Until the scribe clears `wanted`, or is gone. */
static bool ask(tt_scribe *scribe, atomic_bool *wanted)
{
    tt_wait wait = {.is_for_disk = true};
    *wanted = true;
    tt_bell_ring(&tt_rings_bell);
    while (*wanted && !scribe->gone) {
        tt_bell_wait(&scribe->flushed, TT_WAIT_SLICE_NS);
        if (*wanted && !scribe->gone && !tt_wait_goes_on(&wait, tt_link_pulse()))
            return false;
    }
    return true;
}

bool tt_scribe_flush(tt_scribe *scribe)
{
    return ask(scribe, &scribe->flush_wanted);
}

bool tt_scribe_stop(tt_scribe *scribe)
{
    if (!ask(scribe, &scribe->stop_wanted))
        return false;
    pthread_join(scribe->thread, NULL);
    destroy(scribe);
    return true;
}

void tt_scribe_hurry(void)
{
    is_dying = true;
    tt_bell_ring(&tt_rings_bell);
    for (int ms = 0; is_writing && ms < 1000; ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

void tt_scribe_before_fork(tt_scribe *scribe)
{
    pthread_mutex_lock(&scribe->busy);
}

void tt_scribe_after_fork(tt_scribe *scribe, bool in_child)
{
    pthread_mutex_unlock(&scribe->busy);
    if (in_child) {
        is_writing = false;
        destroy(scribe);
    }
}
