#include "core/stream.h"

#include "util/heap.h"

typedef struct {
    tt_stream *stream;
    tt_event_vec batch;
    size_t next;
} lane;

typedef struct {
    tt_stream base;
    tt_heap heap;
    size_t count, started;
    lane lanes[];
} merged;

static tt_status refill(lane *l, tt_error *err)
{
    l->batch.len = l->next = 0;
    return l->stream->read(l->stream, &l->batch, err);
}

static tt_status read_merged(tt_stream *stream, tt_event_vec *out, tt_error *err)
{
    merged *m = (merged *)stream;
    for (; m->started < m->count; m->started++) {
        lane *l = &m->lanes[m->started];
        TT_TRY(refill(l, err));
        TT_NEED(!l->batch.len || tt_heap_push(&m->heap, (tt_heap_entry){l->batch.at[0].time, m->started, {l}}), err);
    }
    TT_NEED(TT_RESERVE(*out, out->len + TT_BATCH_EVENTS), err);
    for (size_t n = 0; n < TT_BATCH_EVENTS && m->heap.len; n++) {
        lane *l = m->heap.at[0].item;
        out->at[out->len++] = l->batch.at[l->next++];
        if (l->next == l->batch.len)
            TT_TRY(refill(l, err));
        if (l->batch.len) {
            tt_heap_advance(&m->heap, l->batch.at[l->next].time);
        } else {
            tt_heap_pop(&m->heap);
        }
    }
    return TT_OK;
}

static void close_merged(tt_stream *stream)
{
    merged *m = (merged *)stream;
    for (size_t i = 0; i < m->count; i++) {
        tt_stream_close(m->lanes[i].stream);
        free(m->lanes[i].batch.at);
    }
    free(m->heap.at);
    free(m);
}

tt_status tt_stream_merge(tt_stream *const *streams, size_t count, tt_stream **out, tt_error *err)
{
    if (count == 1) {
        *out = streams[0];
        return TT_OK;
    }
    merged *m = calloc(1, sizeof *m + count * sizeof *m->lanes);
    for (size_t i = 0; i < count; i++) {
        if (m)
            m->lanes[i].stream = streams[i];
        else
            tt_stream_close(streams[i]);
    }
    TT_NEED(m, err);
    m->base = (tt_stream){read_merged, close_merged};
    m->count = count;
    *out = &m->base;
    return TT_OK;
}

/* Enough to be worth waking a thread for. */
enum { BATCHES_AHEAD = 8 };

typedef struct {
    tt_event_vec at[BATCHES_AHEAD];
    size_t count;
    tt_error error; /* What came after them. */
} batches;

typedef struct {
    tt_stream base;
    tt_task task;
    tt_stream *inner;
    tt_pool *pool;
    batches sides[2], *ready, *coming;
    size_t next;
} prefetcher;

static void fetch(tt_task *task)
{
    prefetcher *p = (prefetcher *)(void *)((char *)task - offsetof(prefetcher, task));
    batches *to = p->coming;
    for (to->count = 0; to->count < BATCHES_AHEAD; to->count++) {
        tt_event_vec *batch = &to->at[to->count];
        batch->len = 0;
        if ((to->error.status = p->inner->read(p->inner, batch, &to->error)) != TT_OK || !batch->len)
            break;
    }
}

static tt_status read_fetched(tt_stream *stream, tt_event_vec *out, tt_error *err)
{
    prefetcher *p = (prefetcher *)stream;
    if (p->next == BATCHES_AHEAD) {
        tt_pool_wait(p->pool, &p->task);
        batches *used = p->ready;
        p->ready = p->coming;
        p->coming = used;
        p->next = 0;
        if (p->ready->count == BATCHES_AHEAD)
            tt_pool_start(p->pool, &p->task, fetch);
    }
    if (p->next == p->ready->count)
        return p->ready->error.status == TT_OK ? TT_OK
                                               : tt_fail(err, p->ready->error.status, "%s", p->ready->error.message);
    tt_event_vec *batch = &p->ready->at[p->next++];
    if (!out->len) {
        tt_event_vec empty = *out;
        *out = *batch;
        *batch = empty;
        return TT_OK;
    }
    TT_NEED(TT_RESERVE(*out, out->len + batch->len), err);
    memcpy(out->at + out->len, batch->at, batch->len * sizeof *batch->at);
    out->len += batch->len;
    return TT_OK;
}

static void close_prefetcher(tt_stream *stream)
{
    prefetcher *p = (prefetcher *)stream;
    tt_pool_wait(p->pool, &p->task);
    tt_stream_close(p->inner);
    for (size_t i = 0; i < BATCHES_AHEAD; i++) {
        free(p->sides[0].at[i].at);
        free(p->sides[1].at[i].at);
    }
    free(p);
}

tt_status tt_stream_read_ahead(tt_stream **stream, tt_pool *pool, tt_error *err)
{
    prefetcher *p = malloc(sizeof *p);
    if (!p) {
        tt_stream_close(*stream);
        return tt_no_memory(err);
    }
    *p = (prefetcher){.base = {read_fetched, close_prefetcher},
                      .inner = *stream,
                      .pool = pool,
                      .ready = &p->sides[0],
                      .coming = &p->sides[1],
                      .next = BATCHES_AHEAD};
    tt_pool_start(pool, &p->task, fetch);
    *stream = &p->base;
    return TT_OK;
}
