/* What the capture test programs share. Each runs the scenario that its first argument names, given the numbers after
 * it, and a test then reads the log. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tracetool/capture.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
#define SCENARIO(function)  \
    {                       \
#function, function \
    }

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

static long argument[4];

static inline _Noreturn void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}

static inline int start_at(const char *path)
{
    return tt_capture_start(&(tt_capture_opts){.size = sizeof(tt_capture_opts), .path = path});
}

static inline void mark(const char *name)
{
    tt_mark(tt_define_name(name));
}

/* Records a counter that goes from 0 up to `count` - 1, so that a gap or a swap shows. */
static inline void count_to(const char *name, long count)
{
    tt_name counter = tt_define_name(name);
    for (long i = 0; i < count; i++)
        tt_counter(counter, i);
}

static inline pthread_t spawn(void *(*run)(void *), void *context)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, context) == 0);
    return thread;
}

static inline void join(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static inline int run_scenario(int argc, char **argv, const scenario *scenarios)
{
    CHECK(argc >= 2 && argc <= 6);
    for (int i = 2; i < argc; i++)
        argument[i - 2] = strtol(argv[i], NULL, 10);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (; scenarios->name; scenarios++)
        if (strcmp(scenarios->name, argv[1]) == 0) {
            scenarios->run();
            return 0;
        }
    fprintf(stderr, "no scenario '%s'\n", argv[1]);
    return 2;
}

#endif
