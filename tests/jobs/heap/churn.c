/* Allocates from 100 call sites in turn, and frees each block a while later. usage: churn COUNT DEPTH THREADS */
#include <pthread.h>
#include <stdlib.h>

enum { SITES = 100, LIVE = 1024, MAX_THREADS = 64 };

#define ONE(n)                         \
    case n:                            \
        *block = malloc(16 + 8 * (n)); \
        __asm__ volatile("# " #n);     \
        break;
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)

static long each, depth;

static __attribute__((noinline)) void allocate(void **block, long site)
{
    switch (site) {
        TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9)
    }
}

static __attribute__((noinline)) void descend(long levels)
{
    if (levels) {
        descend(levels - 1);
        __asm__ volatile("");
        return;
    }
    void **live = calloc(LIVE, sizeof *live);
    for (long i = 0; i < each; i++) {
        free(live[i % LIVE]);
        allocate(&live[i % LIVE], i % SITES);
    }
    for (long i = 0; i < LIVE; i++)
        free(live[i]);
    free(live);
}

static void *work(void *unused)
{
    descend(depth);
    return unused;
}

int main(int argc, char **argv)
{
    long count = argc == 4 ? atol(argv[3]) : 0;
    if (count < 1 || count > MAX_THREADS)
        return 2;
    each = atol(argv[1]) / count;
    depth = atol(argv[2]);
    pthread_t threads[MAX_THREADS];
    for (long i = 1; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    work(NULL);
    for (long i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
