/* Starting a thread that the program is not to notice. */
#ifndef TT_BASE_SPAWN_H
#define TT_BASE_SPAWN_H

#include <pthread.h>
#include <signal.h>

/* The thread is born with every signal blocked, so it takes none of the program's, and those that its own writes raise
 * stay pending until they die with it. 0 or an errno value. */
static inline int tt_spawn(pthread_t *thread, void *(*run)(void *), void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
