/* A seeded job of threads and forks, for the soak: soak_job SEED ROUNDS. It prints what it computes and at last how
 * many events it has had, waits for its input to end, and exits with 7. */
#include <inttypes.h>
#include <sys/wait.h>
#include <time.h>

#include <tracetool/adapter.h>

#include "scenario.h"

enum { MOST_THREADS = 40 };

typedef struct {
    uint64_t state, ops;
    pthread_t thread;
} task;

static uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % bound;
}

static void *work(void *context)
{
    static const char *const names[] = {"add", "mul", "matmul"};
    task *t = context;
    tt_name ops[3];
    for (size_t i = 0; i < 3; i++)
        ops[i] = tt_define_op(names[i], names[i]);
    for (uint64_t i = 0; i < t->ops; i++)
        tt_span_end(tt_op_begin(ops[draw(&t->state, 3)]));
    return NULL;
}

static task plan(uint64_t *state, uint64_t most_ops, uint64_t *events)
{
    task t = {.state = draw(state, UINT32_MAX)};
    t.ops = 1 + draw(state, most_ops);
    *events += 2 * t.ops;
    return t;
}

static uint64_t run_threads(uint64_t *state, uint64_t *events)
{
    task tasks[MOST_THREADS];
    uint64_t count = draw(state, draw(state, 10) ? 4 : MOST_THREADS), result = 0;
    for (uint64_t i = 0; i < count; i++) {
        tasks[i] = plan(state, 3000, events);
        CHECK(pthread_create(&tasks[i].thread, NULL, work, &tasks[i]) == 0);
    }
    for (uint64_t i = 0; i < count; i++) {
        CHECK(pthread_join(tasks[i].thread, NULL) == 0);
        result ^= tasks[i].state;
    }
    return result;
}

static int run_child(uint64_t *state, uint64_t *events)
{
    task t = plan(state, 3000, events);
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        work(&t);
        _exit((int)draw(&t.state, 100));
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    uint64_t state = strtoull(argv[1], NULL, 10), events = 0;
    for (int64_t round = 0, rounds = strtoll(argv[2], NULL, 10); round < rounds; round++, events += 2) {
        tt_iter_start(round, NULL);
        task own = plan(&state, draw(&state, 20) ? 10000 : 200000, &events);
        work(&own);
        uint64_t result = own.state ^ run_threads(&state, &events);
        printf("%" PRIx64 " %d\n", result, draw(&state, 4) ? 0 : run_child(&state, &events));
        nanosleep(&(struct timespec){.tv_nsec = 95000000}, NULL);
        tt_iter_end(round, NULL);
    }
    printf("%" PRIu64 "\n", events);
    CHECK(getchar() == EOF);
    return 7;
}
