/* A thread that notes where Python's threads are. It takes neither Python's lock nor a signal, so the program runs as
 * it would without it. One caller at a time. */
#ifndef TT_PYTHON_SAMPLER_H
#define TT_PYTHON_SAMPLER_H

#include <stdint.h>

typedef struct {
    void *interpreter;
    void *(*first_thread)(void *interpreter);
    void *main_thread;
    uint32_t main_thread_id;
    unsigned rate; /* Samples a second. */
} tt_sampler_setup;

/* 0 or an errno value. */
int tt_sampler_start(tt_sampler_setup setup);
/* Returns once the thread has gone, even from the system's count. Harmless if there is none. */
void tt_sampler_stop(void);

#endif
