#include "thread/control.h"
#include "thread/wait.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <tracetool/adapter.h>

#include "base/step_list.h"
#include "ring/ticks.h"
#include "thread/chosen_steps.h"
#include "thread/deferred.h"
#include "thread/emit.h"
#include "thread/environment.h"
#include "thread/failure.h"
#include "thread/link.h"
#include "thread/registry.h"
#include "thread/thread.h"
#include "thread/writer_thread.h"

enum { RUNNING = 1, ONE_PAUSE = 2 };
enum { LEAST_BUFFER_SIZE = 4 << 10, DEFAULT_BUFFER_SIZE = 1 << 20 };
/* A job has many threads that record little, and a recorder that serves them all may be a while in coming. */
enum { QUIET_SHARED_SIZE = 256 << 10, BUSY_SHARED_SIZE = 4 << 20 };

/* Defined here so that a static link of any event also brings in on_load and on_unload. */
uint32_t tt_capture_state;

/* The lock comes before those of the writer thread, the registry, the rings and the failure. The writer thread never
 * takes it. */
static struct {
    pthread_mutex_t lock;
    atomic_bool dormant; /* On, in a child that has recorded nothing yet. */
    _Atomic pid_t pid;   /* Of the process that has the writer thread or the link. */
    tt_writer_thread *writer_thread;
    tt_logfile file;
    atomic_bool has_recorder;
    tt_wire_address recorder;
    tt_ring_sizes ring_sizes;
    bool aloud;                /* No call started it, so none can be told of a failure. */
    char family_log[PATH_MAX]; /* Children write beside it. Empty if it is a pipe or a device: they stay off. */
    tt_host_state forking;
} capture = {.lock = PTHREAD_MUTEX_INITIALIZER};

static tt_host_state lock(void)
{
    tt_host_state saved = tt_enter();
    pthread_mutex_lock(&capture.lock);
    return saved;
}

static void unlock(tt_host_state saved)
{
    pthread_mutex_unlock(&capture.lock);
    tt_leave(saved);
}

static void set_running(bool running)
{
    if (running)
        __atomic_fetch_or(&tt_capture_state, RUNNING, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_and(&tt_capture_state, ~(uint32_t)RUNNING, __ATOMIC_SEQ_CST);
}

static uint32_t pauses(uint32_t state)
{
    return (state & ~TT_STATE_UNWANTED) / ONE_PAUSE;
}

/* A pause is no reason for a child to create a log. If another thread changes the state meanwhile, it is told again. */
void tt_control_tell_of_pause(void)
{
    while (tt_capturing() && (!capture.dormant || capture.has_recorder)) {
        bool paused = tt_control_is_paused();
        tt_emit_switch(TT_RING_PAUSE, paused);
        if (paused == tt_control_is_paused())
            break;
    }
}

static void (*_Atomic recording_watcher)(void);

void tt_watch_recording(void (*watcher)(void))
{
    recording_watcher = watcher;
}

void tt_control_tell_watcher(void)
{
    void (*watcher)(void) = recording_watcher;
    if (watcher)
        watcher();
}

void tt_capture_pause(void)
{
    if (pauses(__atomic_fetch_add(&tt_capture_state, ONE_PAUSE, __ATOMIC_SEQ_CST)))
        return;
    tt_control_tell_of_pause();
    tt_control_tell_watcher();
}

void tt_capture_resume(void)
{
    uint32_t state = __atomic_load_n(&tt_capture_state, __ATOMIC_RELAXED);
    while (pauses(state) && !__atomic_compare_exchange_n(&tt_capture_state, &state, state - ONE_PAUSE, true,
                                                         __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
    if (pauses(state) != 1)
        return;
    tt_control_tell_of_pause();
    tt_control_tell_watcher();
}

bool tt_control_is_paused(void)
{
    return pauses(__atomic_load_n(&tt_capture_state, __ATOMIC_RELAXED));
}

/* Takes no more events. Needs no lock. */
static void halt(void)
{
    set_running(false);
    tt_rings_close();
}

void tt_control_give_up(int error, const char *what)
{
    if (tt_link_was_detached()) /* A process that outlives its job has nothing to complain of. */
        tt_failure_reset(false);
    tt_failure_note(error, "%s", what);
    halt();
    tt_wakeup_signal(&tt_rings_wakeup);
}

static void open_rings(void)
{
    tt_ticks_choose();
    tt_disown_open_spans();
    capture.pid = getpid();
    tt_rings_open(capture.ring_sizes);
    set_running(true);
}

/* Starts writing to capture.file, which is open. */
static void launch(bool narrow)
{
    open_rings(); /* Before the writer thread exists, so that a failure of its first write has the last word. */
    capture.writer_thread = tt_writer_thread_start(&capture.file, narrow, halt);
    if (!capture.writer_thread) {
        halt();
        tt_rings_discard();
        tt_logfile_close(&capture.file);
    }
}

static int join_recorder(void)
{
    int error = tt_link_open(tt_steps_are_chosen());
    if (error == ECONNREFUSED) { /* The job is over, or the recorder will say that it could not be reached. */
        tt_failure_reset(false);
        tt_control_give_up(error, "cannot reach the recorder");
        return 0;
    }
    if (!error) {
        open_rings();
        tt_registry_share();
    }
    return error;
}

static int start_beside_family(void)
{
    int error = tt_logfile_open_beside(&capture.file, capture.family_log);
    if (error == EMFILE || error == ENFILE || error == ENOMEM)
        return error;
    if (error && tt_logfile_open_spare(&capture.file, capture.family_log, 0) != 0) {
        tt_failure_note(error, "cannot create a log beside %s", capture.family_log);
        halt();
        return 0;
    }
    if (error)
        tt_failure_say("a child process has no place beside its parent's log, and writes ", capture.file.path);
    launch(false); /* It cannot tell when its parent's steps are wanted. */
    return 0;
}

static int wake(void)
{
    int error = 0;
    if (capture.dormant)
        error = capture.has_recorder ? join_recorder() : start_beside_family();
    capture.dormant = error != 0;
    return error;
}

static void finish(void)
{
    if (tt_link_page()->lost ||
        tt_link_page()->deferred) /* A process that never had a log may get one to count that. */
        (void)wake();
    if (tt_registry_is_behind())
        tt_registry_catch_up(true);
    capture.dormant = false;
    halt();
    tt_chosen_steps_restart();
    capture.has_recorder = false;
    bool was_linked = tt_link_is_open();
    tt_link_close();
    if (was_linked)
        tt_rings_discard();
    if (!capture.writer_thread)
        return;
    if (!tt_writer_thread_stop(capture.writer_thread)) { /* It keeps the rings and the file, in case it comes back. */
        tt_failure_note(ETIMEDOUT, "the rest of the log is waiting for a stalled disk");
        return;
    }
    capture.writer_thread = NULL;
    tt_rings_discard();
    int error = tt_logfile_close(&capture.file);
    if (error)
        tt_failure_note(error, "cannot write %s", capture.file.path);
}

static uint64_t words_in(size_t bytes)
{
    return TT_MIN((TT_MAX(bytes, LEAST_BUFFER_SIZE) - 1) / sizeof(uint64_t) + 1, TT_MAX_RING_WORDS);
}

static int configure(const tt_capture_opts *opts)
{
    if (opts->buffer_size)
        capture.ring_sizes = (tt_ring_sizes){.first = words_in(opts->buffer_size)};
    else if (capture.has_recorder)
        capture.ring_sizes = (tt_ring_sizes){words_in(QUIET_SHARED_SIZE), words_in(BUSY_SHARED_SIZE)};
    else
        capture.ring_sizes = (tt_ring_sizes){words_in(DEFAULT_BUFFER_SIZE), words_in(DEFAULT_BUFFER_SIZE)};
    tt_set_full_policy(opts->when_full);
    return tt_chosen_steps_set(opts->warmup, opts->steps)
               ? 0
               : tt_failure_note(EINVAL, "the steps '%s' are not a list like 3,7,100-200,900-, of at most %d ranges",
                                 opts->steps, TT_MOST_CHOSEN_RANGES);
}

/* Once capture.file is open. */
static void start(void)
{
    bool is_ordinary = tt_logfile_is_ordinary(&capture.file);
    snprintf(capture.family_log, sizeof capture.family_log, "%s", is_ordinary ? capture.file.path : "");
    launch(tt_steps_are_chosen());
}

static bool open_spare(const char *path, int open_error)
{
    char line[PATH_MAX + 256];
    if (tt_logfile_open_spare(&capture.file, path, 0) != 0)
        return false;
    snprintf(line, sizeof line, "cannot create %s: %s; the log is ", path, tt_logfile_strerror(open_error));
    tt_failure_say(line, capture.file.path);
    return true;
}

static int note_open_error(int error, const char *path)
{
    if (error == EEXIST)
        return tt_failure_note(error, "%s is no log, so it is not replaced", path);
    return tt_failure_note(error, error == EBUSY ? "another process is writing %s" : "cannot create %s", path);
}

/* In a child, or under a recorder: on, but with nothing made until it records something. */
static void lie_dormant(void)
{
    capture.dormant = capture.has_recorder || capture.family_log[0];
    set_running(capture.dormant);
}

int tt_control_wake(void)
{
    if (!capture.dormant)
        return 0;
    pthread_mutex_lock(&capture.lock);
    int error = wake();
    pthread_mutex_unlock(&capture.lock);
    return error;
}

bool tt_control_meet_recorder(void)
{
    if (!capture.has_recorder || tt_self.depth || !tt_rings_are_ours())
        return false;
    tt_host_state saved = tt_enter();
    (void)tt_control_wake();
    tt_leave(saved);
    return true;
}

/* Options from a newer header are welcome as long as they ask for nothing new. A field that is added must begin at
 * or after the old sizeof, since older programs leave their padding unset. */
static bool read_opts(const tt_capture_opts *given, tt_capture_opts *opts)
{
    *opts = (tt_capture_opts){0};
    if (!given)
        return true;
    memcpy(opts, given, TT_MIN(given->size, sizeof *opts));
    for (size_t i = sizeof *opts; i < given->size; i++)
        if (((const char *)given)[i])
            return false;
    return given->size >= sizeof given->size && (unsigned)opts->when_full <= TT_FULL_WAIT;
}

static int start_by_call(const tt_capture_opts *given)
{
    if (tt_capturing())
        return EALREADY;
    finish(); /* What is left of one that failed. */
    if (capture.writer_thread)
        return ETIMEDOUT;
    tt_deferred_forget(false);
    tt_link_page()->deferred = 0;
    capture.aloud = false;
    tt_failure_reset(false);
    tt_capture_opts opts;
    if (!read_opts(given, &opts))
        return tt_failure_note(EINVAL, "tt_capture_opts has no size, or an option that version " TT_VERSION " lacks");
    if (configure(&opts))
        return EINVAL;
    const char *path = opts.path ? opts.path : "logs.bin";
    int error = tt_logfile_open(&capture.file, path);
    if (error && !(opts.actual_path && open_spare(path, error)))
        return note_open_error(error, path);
    if (opts.actual_path)
        memcpy(opts.actual_path, capture.file.path, strlen(capture.file.path) + 1);
    start();
    return tt_failure_code();
}

/* In the child of a bare clone, the locks, the writer and the link are still the parent's. */
int tt_capture_start(const tt_capture_opts *opts)
{
    if (tt_rings_are_a_copy())
        return ENOTSUP;
    tt_host_state saved = lock();
    int error = start_by_call(opts);
    unlock(saved);
    if (!error && tt_control_is_paused())
        tt_control_tell_of_pause();
    return error;
}

int tt_capture_flush(void)
{
    if (tt_rings_are_a_copy())
        return 0;
    tt_host_state saved = lock();
    int error = capture.writer_thread && !tt_writer_thread_flush(capture.writer_thread) ? ETIMEDOUT : 0;
    if (tt_link_is_open() && tt_capturing()) {
        error = tt_link_flush();
        if (error == ECONNREFUSED)
            tt_control_give_up(error, "the recorder has gone");
    }
    if (tt_failure_code())
        error = tt_failure_code();
    unlock(saved);
    return error;
}

int tt_capture_stop(void)
{
    if (tt_rings_are_a_copy())
        return 0;
    tt_host_state saved = lock();
    finish();
    int error = tt_failure_code();
    unlock(saved);
    return error;
}

static void complete_and_die(int number)
{
    if (capture.pid == getpid())
        tt_writer_thread_hurry();
    raise(number);
}

void tt_complete_on_sigterm(void)
{
    struct sigaction action;
    if (tt_capturing() && !capture.has_recorder && sigaction(SIGTERM, NULL, &action) == 0 &&
        action.sa_handler == SIG_DFL)
        sigaction(SIGTERM, &(struct sigaction){.sa_handler = complete_and_die, .sa_flags = SA_RESETHAND}, NULL);
}

static void start_from_environment(void)
{
    capture.aloud = true;
    tt_failure_reset(true);
    tt_capture_opts opts;
    if (!tt_environment_read(&opts, &capture.recorder))
        return;
    capture.has_recorder = !opts.path;
    if (configure(&opts))
        return;
    if (!opts.path) {
        tt_ticks_adopt(capture.recorder.cycles);
        tt_link_prepare(&capture.recorder);
        lie_dormant();
        return;
    }
    int error = tt_environment_is_claimed(opts.path) ? EBUSY : tt_logfile_open(&capture.file, opts.path);
    if (error == EBUSY) {
        struct stat log;
        if (stat(opts.path, &log) != 0 || !S_ISREG(log.st_mode) || !realpath(opts.path, capture.family_log))
            capture.family_log[0] = '\0';
        lie_dormant();
    } else if (error && !open_spare(opts.path, error)) {
        note_open_error(error, opts.path);
    } else {
        tt_environment_claim(capture.file.path);
        start();
    }
}

static void before_fork(void)
{
    tt_host_state saved = lock();
    capture.forking = saved;
    if (capture.writer_thread)
        tt_writer_thread_before_fork(capture.writer_thread);
    tt_registry_before_fork();
    tt_rings_before_fork();
    tt_failure_before_fork();
}

static void after_fork(bool in_child)
{
    tt_failure_after_fork();
    tt_rings_after_fork(in_child);
    tt_registry_after_fork(in_child);
    if (capture.writer_thread)
        tt_writer_thread_after_fork(capture.writer_thread, in_child);
}

static void after_fork_in_parent(void)
{
    after_fork(false);
    unlock(capture.forking);
}

static void after_fork_in_child(void)
{
    after_fork(true);
    tt_thread_after_fork();
    tt_deferred_forget(true);
    tt_disown_open_spans();
    tt_chosen_steps_restart();
    tt_link_abandon();
    if (capture.writer_thread) {
        tt_logfile_abandon(&capture.file);
        capture.writer_thread = NULL;
    }
    if (tt_capturing()) {
        tt_failure_reset(capture.aloud);
        lie_dormant();
    }
    unlock(capture.forking);
}

/* Before the program's own constructors, and after its destructors, so that both can record. */
__attribute__((constructor(101))) static void on_load(void)
{
    tt_host_state saved = lock();
    /* An allocator registers its fork handlers at its first use. Ours must come later, so that it is usable in them. */
    void *volatile first_use = malloc(1);
    free(first_use);
    tt_rings_prepare();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    start_from_environment();
    unlock(saved);
}

__attribute__((destructor(101))) static void on_unload(void)
{
    /* Stopping would hang if a signal handler called exit while its thread held one of our locks, or in a child that
     * was made without the fork handlers. */
    if (!tt_self.depth && capture.pid == getpid())
        tt_capture_stop();
    tt_threads_forget();
}
