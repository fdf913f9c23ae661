#include "job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "message.h"

/* A signal does not say whether it was sent to one process or to many, as a terminal, `timeout` and schedulers do. The
 * program must get it once either way. So a second process waits beside the recorder: what that got too, the program
 * got by itself. */
static _Noreturn void be_witness(int recorder)
{
    static const struct timespec patience = {.tv_nsec = 20000000};
    /* `pkill tracetool` means the recorder. */
    prctl(PR_SET_NAME, "tt-witness");
    size_t len = strlen(program_invocation_name);
    memset(program_invocation_name, ' ', len);
    memcpy(program_invocation_name, "witness", len < 7 ? len : 7);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    for (int number; read(recorder, &number, sizeof number) == sizeof number;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool seen = sigtimedwait(&one, NULL, &patience) == number;
        if (write(recorder, &seen, sizeof seen) != sizeof seen)
            break;
    }
    _exit(0);
}

static bool program_got_it(const tt_job *job, int number)
{
    enum { PATIENCE_MS = 1000 };
    bool seen = false;
    if (write(job->to_witness, &number, sizeof number) != sizeof number ||
        poll(&(struct pollfd){job->to_witness, POLLIN, 0}, 1, PATIENCE_MS) != 1 ||
        read(job->to_witness, &seen, sizeof seen) != sizeof seen)
        return false;
    return seen && getpgid(job->program) == getpgrp();
}

/* Nothing of ours may take the place of a standard stream that is closed. The program finds it closed still. */
static void fill_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

bool tt_job_prepare(tt_job *job)
{
    *job = (tt_job){.to_witness = -1};
    fill_standard_streams();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &job->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &job->on_child);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0) {
        if ((job->witness = fork()) == 0) {
            close(pair[0]);
            be_witness(pair[1]);
        }
        close(pair[1]);
        job->to_witness = pair[0];
    }
    if ((job->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) >= 0)
        return true;
    tt_sayf("cannot wait for signals: %s", strerror(errno));
    tt_job_release(job);
    return false;
}

void tt_job_release(tt_job *job)
{
    if (job->signals >= 0)
        close(job->signals);
    if (job->to_witness >= 0)
        close(job->to_witness);
    if (job->witness > 0 && kill(job->witness, SIGKILL) == 0)
        waitpid(job->witness, NULL, 0);
}

int tt_job_start(tt_job *job, char *const *words)
{
    int report[2], error = 0;
    if (pipe2(report, O_CLOEXEC) != 0 || (job->program = fork()) < 0) {
        tt_sayf("cannot start %s: %s", words[0], strerror(errno));
        return TT_EXIT_OWN_FAILURE;
    }
    if (job->program == 0) {
        sigaction(SIGCHLD, &job->on_child, NULL);
        sigprocmask(SIG_SETMASK, &job->mask, NULL);
        execvp(words[0], words);
        error = errno;
        _exit(write(report[1], &error, sizeof error) > 0 ? TT_EXIT_CANNOT_RUN : TT_EXIT_OWN_FAILURE);
    }
    close(report[1]);
    bool failed = read(report[0], &error, sizeof error) == sizeof error;
    close(report[0]);
    if (!failed)
        return 0;
    waitpid(job->program, NULL, 0);
    size_t len = strlen(words[0]);
    if (len > 3 && strcmp(words[0] + len - 3, ".py") == 0)
        tt_sayf("cannot run %s: %s; try 'tracetool record -- python %s'", words[0], strerror(error), words[0]);
    else
        tt_sayf("cannot run %s: %s", words[0], strerror(error));
    return error == ENOENT ? TT_EXIT_NOT_FOUND : TT_EXIT_CANNOT_RUN;
}

static void pass_on_signals(const tt_job *job)
{
    for (struct signalfd_siginfo got; read(job->signals, &got, sizeof got) == sizeof got;) {
        int number = (int)got.ssi_signo;
        /* Not those that our own writes raise, nor the program's own. */
        bool is_for_program = number != SIGCHLD && (pid_t)got.ssi_pid != getpid();
        if (is_for_program && !program_got_it(job, number) && (pid_t)got.ssi_pid != job->program)
            kill(job->program, number);
    }
}

static void take_signal(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

int tt_job_wait(tt_job *job, tt_recorder *recorder)
{
    for (int wait_ms = 0, status;; wait_ms = tt_recorder_work(recorder, false)) {
        struct pollfd ready[] = {{job->signals, POLLIN, 0}, {tt_recorder_fd(recorder), POLLIN, 0}};
        poll(ready, 2, wait_ms);
        if (!ready[0].revents)
            continue;
        pass_on_signals(job);
        if (waitpid(job->program, &status, WNOHANG | WUNTRACED) != job->program)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        /* The shell waits for this process to stop. SIGSTOP is no affair of the shell's: its sender will continue the
         * program alone. */
        if (WSTOPSIG(status) != SIGSTOP) {
            tt_recorder_work(recorder, true);
            take_signal(WSTOPSIG(status));
        }
    }
}

int tt_die_by(int number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* The program's core is the one that matters. */
    prctl(PR_SET_DUMPABLE, 0);
    take_signal(number);
    return 128 + number;
}
