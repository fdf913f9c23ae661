#include "util/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "base/vec.h"

/* Past this, the serial stages are the limit and more threads only cost memory. */
enum { DEFAULT_THREAD_LIMIT = 16, THREAD_LIMIT = 256, STACK_SIZE = 1 << 20 };

struct tt_pool {
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    tt_task *first, *last;
    size_t threads, started, idle;
    bool stopping;
    cpu_set_t cores;
    pthread_t workers[];
};

tt_pool *tt_pool_new(size_t threads)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        CPU_ZERO(&cores);
    if (!threads)
        threads = CPU_COUNT(&cores) ? (size_t)TT_MIN(CPU_COUNT(&cores), DEFAULT_THREAD_LIMIT) : DEFAULT_THREAD_LIMIT;
    threads = TT_MIN(threads, THREAD_LIMIT);
    tt_pool *pool = calloc(1, sizeof *pool + threads * sizeof *pool->workers);
    if (!pool)
        return NULL;
    pool->threads = threads;
    pool->cores = cores;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->queued, NULL);
    pthread_cond_init(&pool->finished, NULL);
    return pool;
}

size_t tt_pool_threads(const tt_pool *pool)
{
    return pool->threads;
}

/* Called, and returns, with the lock held. */
static void run_first(tt_pool *pool)
{
    tt_task *task = pool->first;
    pool->first = task->next;
    task->state = TT_TASK_RUNNING;
    pthread_mutex_unlock(&pool->lock);
    task->run(task);
    pthread_mutex_lock(&pool->lock);
    task->state = TT_TASK_IDLE;
    pthread_cond_broadcast(&pool->finished);
}

static void *work(void *context)
{
    tt_pool *pool = context;
    if (CPU_COUNT(&pool->cores))
        sched_setaffinity(0, sizeof pool->cores, &pool->cores);
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->first) {
            run_first(pool);
        } else {
            pool->idle++;
            pthread_cond_wait(&pool->queued, &pool->lock);
            pool->idle--;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void add_worker(tt_pool *pool)
{
    sigset_t all, before; /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK_SIZE);
    /* Left to itself, the kernel may queue a new thread behind its creator for milliseconds. */
    cpu_set_t others = pool->cores;
    int here = sched_getcpu();
    if (here >= 0 && CPU_COUNT(&others) > 1) {
        CPU_CLR((size_t)here, &others);
        pthread_attr_setaffinity_np(&attr, sizeof others, &others);
    }
    if (pthread_create(&pool->workers[pool->started], &attr, work, pool) == 0)
        pool->started++;
    pthread_attr_destroy(&attr);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void tt_pool_start(tt_pool *pool, tt_task *task, void (*run)(tt_task *task))
{
    pthread_mutex_lock(&pool->lock);
    *task = (tt_task){.run = run, .state = TT_TASK_QUEUED};
    bool backlog = pool->first != NULL;
    if (backlog)
        pool->last->next = task;
    else
        pool->first = task;
    pool->last = task;
    if ((backlog || !pool->idle) && pool->started + 1 < pool->threads)
        add_worker(pool);
    pthread_cond_signal(&pool->queued);
    pthread_mutex_unlock(&pool->lock);
}

void tt_pool_wait(tt_pool *pool, tt_task *task)
{
    pthread_mutex_lock(&pool->lock);
    while (task->state != TT_TASK_IDLE) {
        if (pool->first)
            run_first(pool);
        else
            pthread_cond_wait(&pool->finished, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

void tt_pool_free(tt_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->queued);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->started; i++)
        pthread_join(pool->workers[i], NULL);
    pthread_cond_destroy(&pool->queued);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
