/* Trains a small network on several threads, and records itself doing so:
 *
 *     TRACETOOL_LOG=logs.bin train-mlp
 *     tracetool pivot logs.bin
 */
#include <err.h>
#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "network.h"

enum { MAX_THREADS = 16, TEST_EVERY = 100 };

static const char usage[] = "usage: train-mlp [--steps N] [--threads N] [--log FILE]";

static long steps = 600, threads = 2;

static network net;
static replica workers[MAX_THREADS], tester;
static pthread_barrier_t barrier;
static tt_session training, testing;

static long number(const char *text, long most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        errx(2, "'%s' is not a number from 1 to %ld", text, most);
    return value;
}

static void check_capture(int error)
{
    char why[256];
    if (error)
        warnx("%s", tt_capture_error(why, sizeof why) ? why : strerror(error));
}

static void read_flags(int argc, char **argv)
{
    static const struct option flags[] = {
        {"steps", required_argument, NULL, 's'},
        {"threads", required_argument, NULL, 't'},
        {"log", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag == 's') {
            steps = number(optarg, 1000000000);
        } else if (flag == 't') {
            threads = number(optarg, MAX_THREADS);
        } else if (flag == 'l') { /* The other way to switch capture on. */
            check_capture(tt_capture_start(&(tt_capture_opts){.size = sizeof(tt_capture_opts), .path = optarg}));
        } else {
            fprintf(flag == 'h' ? stdout : stderr, "%s\n", usage);
            exit(flag == 'h' ? 0 : 2);
        }
    }
    if (optind < argc)
        errx(2, "%s", usage);
}

/* Each thread's part of a batch. Batches differ in size, as those of sentences do, and that fragments the pools. */
static size_t rows_at(long step)
{
    return (size_t)((MAX_ROWS - step * 37 % (MAX_ROWS / 4)) / threads);
}

static void *work(void *context)
{
    replica *self = context;
    tt_set_thread_name(self->name);
    tt_set_session(training);
    for (long step = 1; step <= steps; step++) {
        pthread_barrier_wait(&barrier);
        replica_train(self, &net, rows_at(step));
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

/* All the pools' chunks, for `tracetool memmap`. */
static size_t make_map(tt_chunk *map)
{
    size_t count = 0;
    for (long i = -1; i < threads; i++) {
        const pool *memory = i < 0 ? &net.memory : &workers[i].memory;
        memcpy(map + count, memory->chunks, memory->count * sizeof *map);
        count += memory->count;
    }
    return count;
}

/* The workers compute gradients between the two barriers. Returns the mean loss. */
static double train_step(long step, tt_name graph, float rate)
{
    tt_chunk map[(MAX_THREADS + 1) * MAX_CHUNKS];
    tt_iter_opts iteration = {.size = sizeof iteration, .graph = graph};
    tt_iter_start(step, &iteration);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);

    double batch = (double)rows_at(step) * (double)threads, loss = 0;
    for (long i = 0; i < threads; i++)
        loss += workers[i].loss / batch;
    network_update(&net, workers, (size_t)threads, rate / (float)batch);

    if (tt_recording()) {
        iteration.chunks = map;
        iteration.chunk_count = make_map(map);
    }
    tt_iter_end(step, &iteration);
    return loss;
}

/* Accuracy in percent, always on the same points, which training never draws. It is a session with its own steps. */
static double test(long step)
{
    tt_session previous = tt_set_session(testing);
    tt_iter_opts iteration = {.size = sizeof iteration, .graph = tt_define_graph("test", "cpu"), .auxiliary = true};
    tt_iter_start(step, &iteration);
    tester.seed = MAX_THREADS;
    size_t correct = replica_count_correct(&tester, &net, MAX_ROWS);
    tt_counter(tt_define_name("correct"), (int64_t)correct);
    tt_iter_end(step, &iteration);
    tt_set_session(previous);
    return 100.0 * (double)correct / MAX_ROWS;
}

static void train(void)
{
    tt_name graph = tt_define_graph("train", "cpu"), loss_counter = tt_define_name("loss");
    float rate = 0.05f;
    for (long step = 1; step <= steps; step++) {
        if (step == steps * 3 / 4) {
            rate /= 5;
            tt_mark(tt_define_name("learning rate lowered"));
        }
        double loss = train_step(step, graph, rate);
        tt_counter_real(loss_counter, loss);
        if (step == 1 || step % TEST_EVERY == 0 || step == steps)
            printf("step %4ld  loss %.4f  held-out accuracy %.1f%%\n", step, loss, test(step));
    }
}

int main(int argc, char **argv)
{
    read_flags(argc, argv);
    tt_set_metadata("model", "perceptron 2-64-64-3");
    training = tt_define_session("train");
    testing = tt_define_session("test");
    tt_set_session(training);
    op_define_phases();
    network_init(&net);
    replica_init(&tester, "tester", MAX_ROWS, 0);

    tt_capture_pause(); /* The baseline is no part of the run. */
    printf("untrained               held-out accuracy %.1f%%\n", test(0));
    tt_capture_resume();

    pthread_t ids[MAX_THREADS];
    const long count = threads;
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "worker%ld", i);
        replica_init(&workers[i], name, MAX_ROWS / (size_t)count, (uint64_t)i);
        if (pthread_create(&ids[i], NULL, work, &workers[i]) != 0)
            errx(1, "cannot start %s", name);
    }
    train();
    for (long i = 0; i < count; i++) {
        pthread_join(ids[i], NULL);
        replica_destroy(&workers[i]);
    }
    replica_destroy(&tester);
    network_destroy(&net);
    check_capture(tt_capture_stop()); /* Exit would do this too, but could not say how it went. */
    return 0;
}
