/* Measures the capture library, and prints `key value` lines. Usage: bench_capture [LOG], which it removes again.
 * The kinds of call take turns, and each keeps its best round, so that a noisy machine treats them all alike. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tracetool/capture.h>

#include "base/vec.h"
#include "ring/ticks.h"

/* A burst fits in half of a default buffer, so the writer sleeps through it. */
enum { BURST = 10000, ROUNDS = 200, OPS = 64, SUSTAINED_ROUNDS = 3, SUSTAINED_STEPS = 10000 };

static tt_name ops[OPS], heap;
static tt_phase phases[4];

static void read_counter(void)
{
    for (int i = 0; i < BURST; i++)
        __asm__ volatile("" : : "r"(tt_ticks()));
}

static void emit_phases(void)
{
    for (int i = 0; i < BURST / 4; i++) {
        tt_name op = ops[i % OPS];
        tt_op_phase(op, phases[0]);
        tt_op_phase(op, phases[1]);
        tt_op_phase(op, phases[2]);
        tt_op_phase(op, phases[3]);
    }
}

static void emit_spans(void)
{
    for (int i = 0; i < BURST / 2; i++)
        tt_span_end(tt_op_begin(ops[i % OPS]));
}

static void emit_memory(void)
{
    for (uint64_t i = 0; i < BURST / 2; i++) {
        tt_mem_alloc(heap, 4096 * i, 256);
        tt_mem_free(heap, 4096 * i);
    }
}

static void emit_counters(void)
{
    for (int i = 0; i < BURST; i++)
        tt_counter(ops[0], i);
}

static struct {
    const char *key;
    void (*run)(void);
    double best;
} bursts[] = {
    {"counter_read_ns", read_counter, 1e9}, {"phase_ns", emit_phases, 1e9},     {"span_edge_ns", emit_spans, 1e9},
    {"memory_ns", emit_memory, 1e9},        {"counter_ns", emit_counters, 1e9},
};

static double best_of(double best, void (*burst)(void))
{
    int64_t start = tt_monotonic_ns();
    burst();
    double each = (double)(tt_monotonic_ns() - start) / BURST;
    return TT_MIN(best, each);
}

static void check(int error)
{
    char why[256];
    if (error && tt_capture_error(why, sizeof why))
        errx(1, "%s", why);
}

static void *record_once(void *unused)
{
    tt_mark(heap);
    return unused;
}

/* Once a second thread has recorded, allocations and frees read the counter with a fence. */
static double memory_among_threads(void)
{
    pthread_t other;
    if (pthread_create(&other, NULL, record_once, NULL) != 0 || pthread_join(other, NULL) != 0)
        errx(1, "cannot start a thread");
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        best = best_of(best, emit_memory);
        check(tt_capture_flush());
    }
    return best;
}

/* From the first event until the log is complete. */
static double events_per_second(const tt_capture_opts *opts)
{
    check(tt_capture_start(opts));
    int64_t start = tt_monotonic_ns();
    for (int step = 0; step < SUSTAINED_STEPS; step++) {
        tt_iter_start(step, NULL);
        for (uint64_t i = 0; i < OPS; i++) {
            tt_span op = tt_op_begin(ops[i]);
            tt_mem_alloc(heap, 4096 * i, 64 * i);
            tt_mem_free(heap, 4096 * i);
            tt_span_end(op);
        }
        tt_iter_end(step, NULL);
    }
    check(tt_capture_stop());
    return SUSTAINED_STEPS * (4.0 * OPS + 2) * 1e9 / (double)(tt_monotonic_ns() - start);
}

int main(int argc, char **argv)
{
    tt_capture_opts opts = {.size = sizeof opts, .path = argc > 1 ? argv[1] : "bench_capture.bin"};
    for (int i = 0; i < OPS; i++) {
        char name[16];
        snprintf(name, sizeof name, "op%d", i);
        ops[i] = tt_define_op(name, "Bench");
    }
    heap = tt_define_allocator("heap", "cpu");
    for (size_t i = 0; i < TT_COUNT(phases); i++)
        phases[i] = tt_define_phase((const char *[]){"queued", "running", "computed", "done"}[i]);

    check(tt_capture_stop());
    double off = 1e9, sustained = 0, slowest = 0;
    for (int round = 0; round < ROUNDS; round++)
        off = best_of(off, emit_phases);

    check(tt_capture_start(&opts));
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < TT_COUNT(bursts); i++) {
            bursts[i].best = best_of(bursts[i].best, bursts[i].run);
            check(tt_capture_flush());
        }
    double fenced = memory_among_threads();
    check(tt_capture_stop());

    for (int round = 0; round < SUSTAINED_ROUNDS; round++) {
        double rate = events_per_second(&opts);
        sustained = TT_MAX(sustained, rate);
    }
    struct stat log;
    if (stat(opts.path, &log) == 0 && S_ISREG(log.st_mode))
        unlink(opts.path);

    printf("clock %s\n", tt_ticks_are_cycles ? "cycles" : "monotonic");
    for (size_t i = 0; i < TT_COUNT(bursts); i++) {
        printf("%s %.2f\n", bursts[i].key, bursts[i].best);
        slowest = i > 0 ? TT_MAX(slowest, bursts[i].best) : 0;
    }
    printf("event_ns %.2f\n", slowest);
    printf("event_over_counter_read %.2f\n", slowest / bursts[0].best);
    printf("memory_among_threads_ns %.2f\n", fenced);
    printf("off_ns %.2f\n", off);
    printf("sustained_events_per_s %.0f\n", sustained);
    return 0;
}
