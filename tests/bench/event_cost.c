/* Prints the nanoseconds that an event costs its thread, in the best of many bursts. Usage: event_cost THREADS
 * It is built once for each way to record an op's phase. The threads burst at once, and the slowest counts. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <tracetool/capture.h>

#include "ring/ticks.h"

/* A burst fits in half of our default buffer. The rest lets any tracer's writer catch up. */
enum { BURST = 10000, ROUNDS = 100, REST_US = 3000, OPS = 64, PHASES = 4, MOST_THREADS = 256 };

static tt_name ops[OPS];
static tt_phase phases[PHASES];
static pthread_barrier_t resting;
static _Atomic int ready;
static int threads;
static int64_t took[MOST_THREADS][ROUNDS];

#if defined(WITH_tracetool)
#define EMIT(op, phase) tt_op_phase(ops[op], phases[phase])
#elif defined(WITH_lttng)
#define EMIT(op, which) lttng_ust_tracepoint(bench, phase, op, which)
#elif defined(WITH_fprintf)
#define EMIT(op, phase) fprintf(own, "%lld %d %d\n", (long long)tt_ticks(), op, phase)
#elif defined(WITH_uftrace)
/* A call is two events. */
__attribute__((noinline)) static void traced(void)
{
    __asm__ volatile("");
}
#define EMIT(op, phase) ((phase) % 2 ? traced() : (void)0)
#else
#define EMIT(op, phase) __asm__ volatile("" : : "r"(tt_ticks()))
#endif

static void stay_on_core(int nth)
{
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed) && nth-- == 0)
            CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void *run(void *times)
{
    FILE *own = tmpfile(); /* So that fprintf's threads share no lock. */
    if (!own)
        err(1, "tmpfile");
    stay_on_core((int)((int64_t(*)[ROUNDS])times - took));
    for (int round = 0; round < ROUNDS; round++) {
        for (ready++; ready < (round + 1) * threads;)
            continue;
        int64_t start = tt_monotonic_ns();
        for (int i = 0; i < BURST / PHASES; i++) {
            EMIT(i % OPS, 0);
            EMIT(i % OPS, 1);
            EMIT(i % OPS, 2);
            EMIT(i % OPS, 3);
        }
        ((int64_t *)times)[round] = tt_monotonic_ns() - start;
        pthread_barrier_wait(&resting);
        tt_capture_flush();
        usleep(REST_US);
    }
    fclose(own);
    return NULL;
}

int main(int argc, char **argv)
{
    threads = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS)
        errx(2, "usage: event_cost THREADS");
    for (int i = 0; i < OPS; i++)
        ops[i] = tt_define_op((const char[]){(char)('0' + i), 0}, "Bench");
    for (int i = 0; i < PHASES; i++)
        phases[i] = tt_define_phase((const char *[]){"queued", "running", "computed", "done"}[i]);
    tt_ticks_choose();
#ifdef WITH_tracetool
    if (tt_capture_start(&(tt_capture_opts){.size = sizeof(tt_capture_opts), .path = "event_cost.bin"}))
        errx(1, "cannot start the capture");
#endif
    pthread_t ids[MOST_THREADS];
    pthread_barrier_init(&resting, NULL, (unsigned)threads);
    for (int i = 0; i < threads; i++)
        if (pthread_create(&ids[i], NULL, run, took[i]) != 0)
            errx(1, "cannot start a thread");
    for (int i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    int64_t best = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t slowest = 0;
        for (int i = 0; i < threads; i++)
            slowest = took[i][round] > slowest ? took[i][round] : slowest;
        best = slowest < best ? slowest : best;
    }
    printf("%.2f %d\n", (double)best / BURST, threads * ROUNDS * BURST);
    return tt_capture_stop() != 0;
}
