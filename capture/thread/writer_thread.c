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

/* Outside the writer thread, which may be freed under a signal handler's feet. */
static atomic_bool is_writing, is_dying;

struct tt_writer_thread {
    pthread_t thread;
    tt_logfile *file;
    void (*on_failure)(void);
    atomic_bool flush_wanted, stop_wanted, gone;
    tt_wakeup flushed;
    /* Held except while it sleeps or writes, so that a fork never catches it allocating or with its memory half
     * updated. */
    pthread_mutex_t busy;

    /* The rest is the thread's own. */
    tt_log_writer *writer;
    tt_collector *collector;
    tt_timeline start;
    bool narrow;
    tt_room room;
    size_t largest_write;
    bool is_overwritten; /* What is written is of no use until the log has been started again. */
    bool has_lacked_room;
};

static void locate(tt_writer_thread *self, bool at_once)
{
    char line[TT_LOCATE_LINE_SIZE];
    tt_log_place place = tt_logfile_locate(self->file, at_once, line);
    self->is_overwritten |= place == TT_LOG_OVERWRITTEN;
    if (place >= TT_LOG_COPIED)
        self->room = tt_room_measure(self->file->fd, self->file->path, 1);
    if (line[0])
        tt_failure_say(line, "");
}

static bool write_bytes(void *context, const void *bytes, size_t len)
{
    tt_writer_thread *self = context;
    pthread_mutex_unlock(&self->busy);
    if (tt_logfile_is_touched(self->file))
        locate(self, true);
    int error = self->is_overwritten ? 0 : tt_logfile_write(self->file, bytes, len);
    pthread_mutex_lock(&self->busy);
    tt_heartbeat_send(tt_link_heartbeat());
    self->largest_write = TT_MAX(self->largest_write, len);
    if (error)
        tt_failure_note(error, "cannot write %s", self->file->path);
    return !error;
}

/* What is left over takes a block with its checkpoint, and then the log's end. */
static bool has_room(void *context)
{
    enum { FOR_THE_END = 96 << 10 };
    tt_writer_thread *self = context;
    tt_heartbeat_send(tt_link_heartbeat());
    if (!tt_logfile_is_ordinary(self->file))
        return true;
    pthread_mutex_unlock(&self->busy);
    uint64_t left = tt_room_left(&self->room, self->file->fd, self->file->size);
    bool is_enough = left >= 2 * self->largest_write + FOR_THE_END;
    if (!is_enough && !self->has_lacked_room)
        tt_failure_say(self->file->path, " has all the room that it may take, so further events are dropped and "
                                         "counted; under 'tracetool record' it would be thinned");
    pthread_mutex_lock(&self->busy);
    self->has_lacked_room |= !is_enough;
    return is_enough;
}

static tt_ring *ring_at(void *unused, size_t index, uint64_t *capacity)
{
    (void)unused;
    return tt_rings_at(index, capacity);
}

static tt_name_table *hold_name_table(void *unused, tt_ring_context *context)
{
    (void)unused;
    (void)context;
    return tt_registry_lock();
}

static void release_name_table(void *unused)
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

static bool keep_hold_of_log(tt_writer_thread *self, bool at_once)
{
    uint64_t gone;
    pthread_mutex_unlock(&self->busy);
    locate(self, at_once);
    pthread_mutex_lock(&self->busy);
    if (!self->is_overwritten)
        return true;
    self->is_overwritten = false;
    return tt_log_writer_restart(self->writer, &gone) && tt_collector_lose(self->collector, gone);
}

static bool write_until_stopped(tt_writer_thread *self)
{
    for (int64_t deadline = 0;;) {
        bool overdue = tt_monotonic_ns() >= deadline, flush = self->flush_wanted, failed = tt_failure_code() != 0;
        bool last = failed || self->stop_wanted || is_dying || (overdue && is_last_thread());
        if (overdue)
            deadline = tt_monotonic_ns() + TT_BLOCK_AGE_NS;
        tt_heartbeat_send(tt_link_heartbeat());
        if ((overdue || last || self->is_overwritten) && !keep_hold_of_log(self, last))
            return false;
        if (!tt_collector_lose(self->collector, atomic_exchange(&tt_link_page()->lost, 0)) ||
            !tt_collector_run(self->collector, tt_ticks_boundary(), overdue || flush || last))
            return false;
        if (last)
            return !failed;
        if (flush) {
            self->flush_wanted = false;
            tt_wakeup_signal(&self->flushed);
        }
        pthread_mutex_unlock(&self->busy);
        tt_wakeup_wait(&tt_rings_wakeup, deadline - tt_monotonic_ns());
        pthread_mutex_lock(&self->busy);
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

static bool write_log(tt_writer_thread *self)
{
    self->writer = tt_log_writer_new((tt_log_sink){.write = write_bytes, .context = self});
    tt_collector_source source = {self, ring_at, hold_name_table, release_name_table, has_room, 0};
    tt_collector *collector = self->writer ? tt_collector_new(source, self->writer, self->start, self->narrow) : NULL;
    self->collector = collector;
    return collector && name_process(tt_collector_stream(collector)) && write_until_stopped(self) &&
           tt_collector_lose(collector, tt_link_page()->deferred) &&
           (!is_dying || !tt_link_page()->step_is_empty || tt_collector_cancel_open_step(collector)) &&
           tt_collector_finish(collector) && tt_log_stream_close(tt_collector_stream(collector)) &&
           tt_log_writer_finish(self->writer);
}

static void *run(void *context)
{
    tt_writer_thread *self = context;
    tt_enter(); /* For good: an event from this thread could wait for room that only it can make. */
    pthread_setname_np(pthread_self(), "tracetool");
    self->room = tt_room_measure(self->file->fd, self->file->path, 1);
    pthread_mutex_lock(&self->busy);
    if (!write_log(self)) {
        tt_failure_note(ENOMEM, "cannot encode %s", self->file->path); /* Unless there is another reason. */
        self->on_failure();
    }
    pthread_mutex_unlock(&self->busy);
    is_writing = false;
    self->gone = true;
    tt_wakeup_signal(&self->flushed);
    return NULL;
}

static void destroy(tt_writer_thread *self)
{
    tt_collector_free(self->collector);
    tt_log_writer_free(self->writer);
    free(self);
}

tt_writer_thread *tt_writer_thread_start(tt_logfile *file, bool narrow, void (*on_failure)(void))
{
    tt_writer_thread *self = calloc(1, sizeof *self);
    int error = ENOMEM;
    if (self) {
        self->file = file;
        self->on_failure = on_failure;
        pthread_mutex_init(&self->busy, NULL);
        self->narrow = narrow;
        tt_timeline_start(&self->start);
        is_writing = true;
        error = tt_spawn(&self->thread, run, self);
    }
    if (error) {
        is_writing = false;
        free(self);
        tt_failure_note(error, "cannot start a thread to write %s", file->path);
        return NULL;
    }
    tt_writer_thread_flush(self);
    return self;
}

/* Until the writer thread clears `wanted`, or is gone. */
static bool ask(tt_writer_thread *self, atomic_bool *wanted)
{
    tt_wait wait = {.is_for_disk = true};
    *wanted = true;
    tt_wakeup_signal(&tt_rings_wakeup);
    while (*wanted && !self->gone) {
        tt_wakeup_wait(&self->flushed, TT_WAIT_SLICE_NS);
        if (*wanted && !self->gone && !tt_wait_goes_on(&wait, tt_link_heartbeat()))
            return false;
    }
    return true;
}

bool tt_writer_thread_flush(tt_writer_thread *self)
{
    return ask(self, &self->flush_wanted);
}

bool tt_writer_thread_stop(tt_writer_thread *self)
{
    if (!ask(self, &self->stop_wanted))
        return false;
    pthread_join(self->thread, NULL);
    destroy(self);
    return true;
}

void tt_writer_thread_hurry(void)
{
    is_dying = true;
    tt_wakeup_signal(&tt_rings_wakeup);
    for (int ms = 0; is_writing && ms < 1000; ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

void tt_writer_thread_before_fork(tt_writer_thread *self)
{
    pthread_mutex_lock(&self->busy);
}

void tt_writer_thread_after_fork(tt_writer_thread *self, bool in_child)
{
    pthread_mutex_unlock(&self->busy);
    if (in_child) {
        is_writing = false;
        destroy(self);
    }
}
