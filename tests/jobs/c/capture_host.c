/* Capture inside a program that forks, execs, dies, or runs out of room. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "scenario.h"

static atomic_bool finished;

static void await_success(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* The descriptor that is open on a file of this name, or -1. */
static int descriptor_of(const char *name)
{
    for (int fd = 0; fd < 64; fd++) {
        char link[32], target[4096] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, name))
            return fd;
    }
    return -1;
}

static atomic_bool counting;

static void *count_until_finished(void *total)
{
    for (long *count = total; !finished; ++*count) {
        tt_counter(tt_define_name("parent"), *count);
        counting = true;
        if (*count % 512 == 0)
            usleep(100);
    }
    return NULL;
}

/* Arguments: children, and how many of them record. Prints the ids of those, then the parent's count. */
static void forks(void)
{
    tt_name inherited = tt_define_name("child");
    tt_span span = tt_scope_begin(tt_define_name("forking"));
    long total = 0;
    pthread_t busy = spawn(count_until_finished, &total);
    while (!counting) /* A thread that is starting holds ASan's own locks, which a child would inherit. */
        usleep(100);
    CHECK(chdir("/") == 0);
    for (long i = 0; i < argument[0]; i++) {
        pid_t child = fork();
        if (child == 0) {
            CHECK(descriptor_of("logs.bin") < 0);
            tt_span_end(span);
            for (int n = 0; i < argument[1] && n < 1000; n++)
                tt_counter(inherited, n);
            exit(0);
        }
        await_success(child);
        if (i < argument[1])
            printf("%d\n", child);
    }
    finished = true;
    join(busy);
    tt_span_end(span);
    printf("%ld\n", total);
}

/* Argument: events. */
static void counts(void)
{
    count_to("count", argument[0]);
}

static void become_counter(char *events)
{
    execv("/proc/self/exe", (char *[]){"capture_host", "counts", events, NULL});
    CHECK(!"exec failed");
}

/* The first program starts while the log is being written, the others when it is complete. */
static void execs(void)
{
    char *events[] = {"3", "4", "0"};
    mark("parent");
    CHECK(fcntl(descriptor_of("logs.bin"), F_GETFD) == FD_CLOEXEC && chdir("/") == 0);
    for (int i = 0; i < 3; i++) {
        pid_t child = fork();
        if (child == 0)
            become_counter(events[i]);
        await_success(child);
        printf("%d\n", child);
        CHECK(tt_capture_stop() == 0);
    }
}

static void execs_twice_as_one_process(void)
{
    pid_t child = fork();
    if (child == 0) {
        count_to("count", 1);
        CHECK(tt_capture_flush() == 0);
        become_counter("2");
    }
    await_success(child);
    printf("%d\n", child);
}

/* Holds the log until its input ends. */
static void holds(void)
{
    mark("holder");
    puts("holding");
    CHECK(getchar() == EOF);
}

static void finds_log_busy(void)
{
    CHECK(start_at("logs.bin") == EBUSY);
}

static void mark_at_exit(void)
{
    mark("atexit");
}

static void *count_and_exit(void *unused)
{
    (void)unused;
    count_to("count", 1000);
    exit(0);
}

static void exits_from_thread(void)
{
    static long total;
    CHECK(atexit(mark_at_exit) == 0);
    spawn(count_until_finished, &total);
    join(spawn(count_and_exit, NULL));
}

static void *count_later(void *unused)
{
    usleep(10000);
    count_to("count", 1000);
    return unused;
}

static void main_thread_ends_first(void)
{
    spawn(count_later, NULL);
    pthread_exit(NULL);
}

/* Stops for good in the middle of step 50. Argument: whether to flush first. */
static void hangs(void)
{
    for (int step = 1; step <= 50; step++) {
        tt_iter_start(step, NULL);
        if (step < 50)
            tt_iter_end(step, NULL);
    }
    CHECK(!argument[0] || tt_capture_flush() == 0);
    puts("hanging");
    CHECK(getchar() == EOF);
}

/* Records until capture fails, prints why, and then shows that it can start again. */
static void outlives_its_log(void)
{
    errno = EDOM;
    while (tt_capturing())
        count_to("count", 1000);
    char why[256];
    int error = tt_capture_error(why, sizeof why);
    CHECK(errno == EDOM && error && tt_capture_flush() == error);
    printf("%s\n", why);
    CHECK(start_at("again.bin") == 0);
    mark("again");
}

static void starts_on_a_full_disk(void)
{
    CHECK(start_at("/dev/full") == ENOSPC && !tt_capturing() && tt_capture_stop() == ENOSPC);
}

static void reuses_the_logs_descriptor(void)
{
    CHECK(tt_capture_flush() == 0);
    int fd = descriptor_of("logs.bin");
    CHECK(dup2(open("own.txt", O_WRONLY | O_CREAT, 0666), fd) == fd);
    mark("after");
    CHECK(tt_capture_stop() == EBADF && write(fd, "mine", 4) == 4);
}

static void has_no_standard_output(void)
{
    close(STDOUT_FILENO);
    CHECK(tt_capture_start(NULL) == 0);
    CHECK(write(STDOUT_FILENO, "noise", 5) < 0);
    mark("quiet");
}

/* The program's only thread blocks the signal, so the writer would be killed by it if it took signals. */
static void waits_for_a_signal(void)
{
    CHECK(tt_capture_flush() == 0);
    sigset_t wanted, before;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    CHECK(pthread_sigmask(SIG_BLOCK, &wanted, &before) == 0 && !sigismember(&before, SIGTERM));
    CHECK(kill(getpid(), SIGUSR1) == 0 && tt_capture_flush() == 0 && sigwaitinfo(&wanted, NULL) == SIGUSR1);
    struct sigaction action;
    CHECK(sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

static void has_no_memory_for_a_buffer(void)
{
    CHECK(tt_capture_start(&(tt_capture_opts){.size = sizeof(tt_capture_opts), .buffer_size = SIZE_MAX}) == 0);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){512 << 20, 512 << 20}) == 0);
    mark("no room");
    CHECK(tt_capturing() && tt_capture_stop() == 0);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(forks),
        SCENARIO(counts),
        SCENARIO(execs),
        SCENARIO(execs_twice_as_one_process),
        SCENARIO(holds),
        SCENARIO(finds_log_busy),
        SCENARIO(exits_from_thread),
        SCENARIO(main_thread_ends_first),
        SCENARIO(hangs),
        SCENARIO(outlives_its_log),
        SCENARIO(starts_on_a_full_disk),
        SCENARIO(reuses_the_logs_descriptor),
        SCENARIO(has_no_standard_output),
        SCENARIO(waits_for_a_signal),
        SCENARIO(has_no_memory_for_a_buffer),
        {0},
    };
    return run_scenario(argc, argv, all);
}
