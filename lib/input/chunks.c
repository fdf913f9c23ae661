#include "input/chunks.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    CHUNK_SIZE = 256 << 10, /* It is parsed while it is still in the core's own cache. */
    ALIGNMENT = 64,         /* The kernel copies three times as fast when source and destination are aligned alike. */
    MOST_YIELDS = 1000, /* Yields before sleeping. Waits here are short, and waking costs as much as half a chunk. */
};

typedef struct {
    tt_trace *trace;
    tt_input *input;
    const tt_chunk_parser *parser;

    pthread_mutex_t reading;
    tt_buf carry; /* What was read past the last cut. */
    uint64_t offset, chunks_read;
    bool finished;

    pthread_mutex_t committing;
    pthread_cond_t turn_changed;
    _Atomic uint64_t turn;
    tt_status status;
    tt_error *err;
} shared;

typedef struct {
    tt_task task;
    shared *all;
    void *state;
    char *buffer;
    size_t capacity;
} worker;

/* Puts the carry just before an aligned room of `more` bytes. */
static char *make_room(worker *w, tt_str carry, size_t more)
{
    size_t lead = (carry.len + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, need = lead + more + TT_CHUNK_PADDING;
    if (need > w->capacity) {
        free(w->buffer);
        w->buffer = aligned_alloc(ALIGNMENT, need + CHUNK_SIZE);
        w->capacity = w->buffer ? need + CHUNK_SIZE : 0;
    }
    return w->buffer ? memcpy(w->buffer + lead - carry.len, carry.at, carry.len) : NULL;
}

static tt_status read_chunk(worker *w, tt_chunk *chunk, tt_error *err)
{
    shared *all = w->all;
    do {
        size_t kept = all->carry.len, more = TT_MAX(kept / CHUNK_SIZE, 1) * CHUNK_SIZE, got;
        if (kept >= TT_MAX_PIECE)
            return tt_fail_in(err, TT_BAD_INPUT, all->input->file->name,
                              "byte %llu: a line is longer than the limit of %d MiB; is this a trace?",
                              (unsigned long long)all->offset, TT_MAX_PIECE >> 20);
        *chunk = (tt_chunk){.at = make_room(w, tt_buf_view(&all->carry), more), .offset = all->offset};
        TT_NEED(chunk->at, err);
        TT_TRY(tt_input_read(all->input, chunk->at + kept, more, &got, err));
        chunk->last = got < more;
        chunk->len = chunk->last ? kept + got : all->parser->cut(chunk->at, kept + got);
        all->carry.len = 0;
        tt_buf_add(&all->carry, chunk->at + chunk->len, kept + got - chunk->len);
        TT_NEED(!all->carry.failed, err);
    } while (!chunk->len && !chunk->last);
    memset(chunk->at + chunk->len, 0, TT_CHUNK_PADDING);
    all->offset += chunk->len;
    tt_progress(all->trace, all->input->file->name, all->input->file->position, all->input->file->size);
    return TT_OK;
}

static void spin_then_lock(pthread_mutex_t *lock)
{
    for (size_t i = 0; i < MOST_YIELDS; i++, sched_yield())
        if (pthread_mutex_trylock(lock) == 0)
            return;
    pthread_mutex_lock(lock);
}

/* A failure to read waits its turn too, so the error reported is the first in the file. */
static bool commit_in_turn(worker *w, uint64_t number, const tt_chunk *chunk, tt_status status, const tt_error *why)
{
    shared *all = w->all;
    for (size_t i = 0; i < MOST_YIELDS && all->turn != number; i++)
        sched_yield();
    spin_then_lock(&all->committing);
    while (all->turn != number)
        pthread_cond_wait(&all->turn_changed, &all->committing);
    if (all->status == TT_OK)
        all->status = status == TT_OK ? all->parser->commit(w->state, chunk, all->err)
                                      : tt_fail(all->err, status, "%s", why->message);
    bool going_on = all->status == TT_OK;
    all->turn++;
    pthread_cond_broadcast(&all->turn_changed);
    pthread_mutex_unlock(&all->committing);
    return going_on;
}

static void work(tt_task *task)
{
    worker *w = (worker *)task;
    shared *all = w->all;
    for (bool going_on = true; going_on;) {
        tt_chunk chunk = {0};
        tt_error why;
        spin_then_lock(&all->reading);
        bool finished = all->finished;
        uint64_t number = all->chunks_read++;
        tt_status status = finished ? TT_OK : read_chunk(w, &chunk, &why);
        all->finished |= chunk.last || status != TT_OK;
        pthread_mutex_unlock(&all->reading);
        if (finished)
            return;
        if (status == TT_OK)
            all->parser->parse(w->state, &chunk);
        going_on = commit_in_turn(w, number, &chunk, status, &why);
    }
}

tt_status tt_parse_chunks(tt_trace *trace, tt_input *input, const tt_chunk_parser *parser, tt_error *err)
{
    size_t count = input->ended ? 1 : tt_pool_threads(trace->pool);
    worker *workers = calloc(count, sizeof *workers);
    TT_NEED(workers, err);
    shared all = {.trace = trace,
                  .input = input,
                  .parser = parser,
                  .reading = PTHREAD_MUTEX_INITIALIZER,
                  .committing = PTHREAD_MUTEX_INITIALIZER,
                  .turn_changed = PTHREAD_COND_INITIALIZER,
                  .err = err};
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.all = &all, .state = (char *)parser->workers + i * parser->worker_size};
        if (i)
            tt_pool_start(trace->pool, &workers[i].task, work);
    }
    work(&workers[0].task);
    for (size_t i = 0; i < count; i++) {
        tt_pool_wait(trace->pool, &workers[i].task);
        free(workers[i].buffer);
    }
    free(workers);
    free(all.carry.at);
    return all.status;
}
