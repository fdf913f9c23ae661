#include "core/stream.h"

#include "core/heap.h"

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
