/* Capture with many threads and many events. */
#include <sched.h>
#include <sys/syscall.h>

#include "scenario.h"

enum { MAX_THREADS = 64 };

static atomic_bool finished;

static void *count_under_own_id(void *unused)
{
    char name[24];
    snprintf(name, sizeof name, "%ld", syscall(SYS_gettid));
    errno = EDOM;
    count_to(name, argument[1]);
    CHECK(errno == EDOM);
    return unused;
}

static void print_peak_memory(void)
{
    CHECK(tt_capture_stop() == 0);
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", strtol(line + 6, NULL, 10));
    fclose(status);
}

/* Arguments: threads at a time, events from each, and how many times over. */
static void threads(void)
{
    pthread_t ids[MAX_THREADS];
    const long count = argument[0];
    CHECK(count <= MAX_THREADS);
    for (long round = 0; round < argument[2]; round++) {
        for (long i = 0; i < count; i++)
            ids[i] = spawn(count_under_own_id, NULL);
        for (long i = 0; i < count; i++)
            join(ids[i]);
    }
    print_peak_memory();
}

/* Argument: steps, each of 100 events. */
static void long_run(void)
{
    tt_name op = tt_define_op("op", "Op"), heap = tt_define_allocator("heap", "cpu");
    for (long step = 0; step < argument[0]; step++) {
        tt_iter_start(step, NULL);
        for (int i = 0; i < 48; i++)
            tt_span_end(tt_op_begin(op));
        tt_mem_alloc(heap, (uint64_t)step * 64, 64);
        tt_mem_free(heap, (uint64_t)step * 64);
        tt_iter_end(step, NULL);
    }
    print_peak_memory();
}

static atomic_long turn;

/* Spins, for the shortest gap between the threads' events, but yields in the end, for a machine with one core. */
static void await_turn(long mine)
{
    for (int spins = 0; atomic_load_explicit(&turn, memory_order_acquire) != mine; spins++)
        if (spins > 2000)
            sched_yield();
}

static void *free_each(void *unused)
{
    tt_name heap = tt_define_allocator("heap", "cpu");
    for (long i = 0; i < argument[0]; i++) {
        await_turn(2 * i + 1);
        tt_mem_free(heap, 4096);
        atomic_store_explicit(&turn, 2 * i + 2, memory_order_release);
    }
    return unused;
}

/* Argument: how often one thread allocates the same address and another frees it. */
static void handoff(void)
{
    tt_name heap = tt_define_allocator("heap", "cpu");
    pthread_t other = spawn(free_each, NULL);
    for (long i = 0; i < argument[0]; i++) {
        await_turn(2 * i);
        tt_mem_alloc(heap, 4096, 64);
        atomic_store_explicit(&turn, 2 * i + 1, memory_order_release);
    }
    join(other);
}

/* Argument: rounds, each of five events. */
static void nested_spans(void)
{
    tt_name outer = tt_define_name("outer"), inner = tt_define_op("inner", "Op"), round = tt_define_name("round");
    for (long i = 0; i < argument[0]; i++) {
        tt_span scope = tt_scope_begin(outer), op = tt_op_begin(inner);
        tt_counter(round, i);
        tt_span_end(op);
        tt_span_end(scope);
    }
    puts("recorded");
}

static void *count_until_finished(void *unused)
{
    tt_name counter = tt_define_name("count");
    for (long i = 0; !finished; i++) {
        tt_counter(counter, i);
        if (i % 256 == 0) {
            tt_capture_flush();
            tt_define_name("again");
        }
    }
    return unused;
}

/* Argument: logs, named 0.bin and up, each started and stopped under three threads that never rest. */
static void stop_race(void)
{
    pthread_t ids[3];
    for (int i = 0; i < 3; i++)
        ids[i] = spawn(count_until_finished, NULL);
    for (long i = 0; i < argument[0]; i++) {
        char path[32];
        snprintf(path, sizeof path, "%ld.bin", i);
        tt_capture_opts opts = {.size = sizeof opts, .path = path, .buffer_size = (size_t)4096 << i % 3};
        CHECK(tt_capture_start(&opts) == 0);
        usleep(1000);
        mark("last");
        CHECK(tt_capture_stop() == 0);
    }
    finished = true;
    for (int i = 0; i < 3; i++)
        join(ids[i]);
}

static void mark_at_thread_exit(void *name)
{
    mark(name);
}

static void *set_late_key(void *unused)
{
    mark("alive");
    pthread_key_t later_than_the_librarys;
    CHECK(pthread_key_create(&later_than_the_librarys, mark_at_thread_exit) == 0);
    CHECK(pthread_setspecific(later_than_the_librarys, "dying") == 0);
    return unused;
}

static void thread_destructor(void)
{
    join(spawn(set_late_key, NULL));
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(threads),
        SCENARIO(long_run),
        SCENARIO(handoff),
        SCENARIO(nested_spans),
        SCENARIO(stop_race),
        SCENARIO(thread_destructor),
        {0},
    };
    return run_scenario(argc, argv, all);
}
