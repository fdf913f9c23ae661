/* Programs that are hard on a recorder: they crash, multiply, close what is not theirs and overwrite their buffers. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <tracetool/adapter.h>

#include "scenario.h"

enum { MOST_THREADS = 64 };

static void await_success(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static _Atomic int64_t *counts;

static void *count_for_ever(void *count)
{
    char text[24];
    snprintf(text, sizeof text, "%td", (_Atomic int64_t *)count - counts);
    tt_name name = tt_define_name(text);
    for (_Atomic int64_t *done = count; *done < 20000; ++*done)
        tt_counter(name, *done);
    pause();
    return NULL;
}

/* Arguments: threads, and the signal to die by. The file "counts" has how many events each thread had recorded. */
static void dies(void)
{
    int fd = open("counts", O_RDWR | O_CREAT, 0666);
    CHECK(ftruncate(fd, argument[0] * 8) == 0);
    counts = mmap(NULL, (size_t)argument[0] * 8, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    tt_iter_start(1, NULL);
    tt_iter_end(1, NULL);
    tt_iter_start(2, NULL);
    tt_op_begin(tt_define_op("doomed", "Op"));
    for (long i = 0; i < argument[0]; i++)
        spawn(count_for_ever, counts + i);
    while (counts[argument[0] - 1] < 6000)
        sched_yield();
    mark("last words");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal((int)argument[1], SIG_DFL);
    if (argument[1] == SIGSEGV)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    raise((int)argument[1]);
}

/* Arguments: children, and how many run at once. Each counts to its own number, and the odd ones skip exit. */
static void swarm(void)
{
    for (long i = 1; i <= argument[0] + argument[1]; i++) {
        int status;
        CHECK(i <= argument[1] || (wait(&status) > 0 && status == 0));
        if (i <= argument[0] && fork() == 0) {
            count_to("child", i);
            (i % 2 ? _exit : exit)(0);
        }
    }
}

static void clones(void)
{
    count_to("before", 10);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        count_to("clone", 100000);
        tt_set_process_name("clone");
        tt_notice("clone", "from the clone");
        CHECK(tt_capture_flush() == 0 && tt_capture_stop() == 0 && start_at("clone.bin") != 0);
        syscall(SYS_exit_group, 0);
    }
    await_success(child);
    CHECK(tt_capture_flush() == 0);
    count_to("after", 20000);
}

static void *count_in_thread(void *name)
{
    count_to(name, argument[1]);
    return NULL;
}

/* Arguments: threads at once, events for each, and rounds. */
static void threads(void)
{
    for (long round = 0; round < argument[2]; round++) {
        pthread_t all[MOST_THREADS];
        char names[MOST_THREADS][48];
        for (long i = 0; i < argument[0]; i++) {
            snprintf(names[i], sizeof names[i], "%ld.%ld", round, i);
            all[i] = spawn(count_in_thread, names[i]);
        }
        for (long i = 0; i < argument[0]; i++)
            join(all[i]);
    }
}

/* As a daemon does. It ends well only if the library then keeps no descriptor. */
static void closes(void)
{
    mark("before");
    for (int fd = 0; fd < 256; fd++)
        close(fd);
    join(spawn(count_in_thread, "after"));
    CHECK(tt_capture_flush() == 0);
    for (int fd = 0; fd < 256; fd++)
        CHECK(fcntl(fd, F_GETFD) < 0);
}

/* Arguments: lengths. */
static void long_names(void)
{
    for (size_t i = 0; i < 4; i++) {
        char *name = calloc((size_t)argument[i] + 1, 1);
        CHECK(name);
        memset(name, (int)('a' + i), (size_t)argument[i]);
        mark(name);
        free(name);
    }
}

static pthread_key_t last_key;

static void free_at_last(void *unused)
{
    (void)unused;
    tt_mem_free(tt_define_allocator("heap", "cpu"), 4096);
}

static void *take_block(void *unused)
{
    tt_mem_alloc(tt_define_allocator("heap", "cpu"), 4096, 8);
    CHECK(pthread_key_create(&last_key, free_at_last) == 0 && pthread_setspecific(last_key, "") == 0);
    return unused;
}

/* A thread records after the library's own destructor has run, as a hook in free does. */
static void ends_in_pause(void)
{
    tt_capture_pause();
    join(spawn(take_block, NULL));
}

static uint64_t random_word(void)
{
    static uint64_t state;
    state = (state ? state : (uint64_t)argument[0]) * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 29;
}

static void record_some_of_everything(int64_t step)
{
    tt_name name = tt_define_op("op", "Op");
    tt_chunk chunk = {4096, 8, name, true};
    uint64_t start = tt_now();
    tt_iter_start(step, &(tt_iter_opts){.chunks = &chunk, .chunk_count = 1});
    tt_span span = tt_emit_op_call(name, (tt_sequence){step, 1}, &(tt_tensor){4096, 1, name}, 1);
    tt_mem_alloc(name, 4096, 8);
    tt_op_phase(name, tt_define_phase("phase"));
    tt_emit_sample(name, 1, 1000);
    tt_emit_past_span(&(tt_past_span){TT_SPAN_KERNEL, name, 7, start, tt_now(), (uint64_t)step});
    tt_span_end(span);
    tt_iter_end(step, NULL);
}

/* Arguments: a seed, and how many words to spoil in each buffer. */
static void scribbles(void)
{
    for (int64_t step = 0; step < 40; step++)
        record_some_of_everything(step);
    FILE *maps = fopen("/proc/self/maps", "r");
    int found = 0;
    for (char line[4096]; maps && fgets(line, sizeof line, maps);) {
        void *from, *to;
        if (!strstr(line, "memfd:tracetool") || sscanf(line, "%p-%p", &from, &to) != 2)
            continue;
        uint64_t *words = from;
        size_t used = (size_t)((uint64_t *)to - words);
        while (used > 1 && !words[used - 1])
            used--;
        for (long i = 0; i < argument[1]; i++) {
            uint64_t *word = &words[random_word() % used];
            *word = random_word() % 4 ? *word ^ UINT64_C(1) << random_word() % 64 : random_word();
        }
        found++;
    }
    CHECK(found == 3);
    _exit(0);
}

/* Prints its id, then the number of each signal that it gets, and echoes its input. With an argument, it answers
 * SIGTSTP by SIGSTOP, as some editors do. It has no handlers, which ThreadSanitizer may hold back. */
static void signals(void)
{
    const int heard[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGTERM, SIGWINCH, SIGRTMIN, SIGRTMIN + 1, SIGTSTP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof heard / sizeof *heard - !argument[0]; i++)
        sigaddset(&set, heard[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    struct pollfd ready[] = {{signalfd(-1, &set, 0), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    mark("ready");
    printf("%d\n", getpid());
    for (ssize_t len = 1; len > 0;) {
        struct signalfd_siginfo got;
        char bytes[256];
        CHECK(poll(ready, 2, -1) > 0);
        if (!ready[0].revents) {
            len = read(STDIN_FILENO, bytes, sizeof bytes);
            CHECK(len <= 0 || write(STDOUT_FILENO, bytes, (size_t)len) == len);
        } else if (read(ready[0].fd, &got, sizeof got) == sizeof got && got.ssi_signo == SIGTSTP) {
            raise(SIGSTOP);
        } else {
            printf("%u\n", got.ssi_signo);
        }
    }
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(dies),       SCENARIO(swarm),         SCENARIO(clones),    SCENARIO(threads), SCENARIO(closes),
        SCENARIO(long_names), SCENARIO(ends_in_pause), SCENARIO(scribbles), SCENARIO(signals), {0},
    };
    return run_scenario(argc, argv, scenarios);
}
