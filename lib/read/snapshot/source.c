/* The events that a snapshot was turned into, as a stream. They are in order already, so they bypass the sorter. */
#include "read/snapshot/snapshot.h"

typedef struct {
    tt_stream base;
    const tt_snapshot_source *source;
    const tt_event_vec *events; /* NULL for a stretch of the history. */
    size_t next, end;
} part;

static tt_status read_part(tt_stream *stream, tt_event_vec *out, tt_error *err)
{
    part *p = (part *)stream;
    size_t enough = out->len + TT_BATCH_EVENTS;
    TT_NEED(TT_RESERVE(*out, enough), err);
    while (p->events && p->next < p->end && out->len < enough)
        out->at[out->len++] = p->events->at[p->next++];
    while (!p->events && p->next < p->end && out->len < enough) {
        const tt_history_event *from = &p->source->history.at[p->next++];
        out->at[out->len] = (tt_event){.time = from->time,
                                       .value = {(int64_t)from->value[0], (int64_t)from->value[1]},
                                       .site = from->site,
                                       .track = p->source->track,
                                       .kind = from->kind,
                                       .has = from->has};
        out->len += from->kind != 0;
    }
    return TT_OK;
}

static void close_part(tt_stream *stream)
{
    free(stream);
}

typedef TT_VEC(tt_stream *) stream_list;

static bool add_part(stream_list *list, const tt_snapshot_source *source, const tt_event_vec *events, size_t from,
                     size_t to)
{
    part *p = malloc(sizeof *p);
    if (!p || !TT_PUSH(*list, &p->base)) {
        free(p);
        return false;
    }
    *p = (part){{read_part, close_part}, source, events, from, to};
    return true;
}

static tt_status open_snapshot(tt_source *base, const tt_wanted_steps *wanted, tt_stream **out, tt_error *err)
{
    (void)wanted;
    const tt_snapshot_source *source = (const tt_snapshot_source *)base;
    stream_list list = {0};
    bool ok = add_part(&list, source, &source->opening, 0, source->opening.len) &&
              add_part(&list, source, &source->scopes, 0, source->scopes.len);
    for (size_t i = 0; ok && i < source->device_ends.len; i++)
        ok = add_part(&list, source, NULL, i ? source->device_ends.at[i - 1] : 0, source->device_ends.at[i]);
    ok = ok && add_part(&list, source, &source->closing, 0, source->closing.len);
    for (size_t i = 0; !ok && i < list.len; i++)
        tt_stream_close(list.at[i]);
    tt_status status = ok ? tt_stream_merge(list.at, list.len, out, err) : tt_no_memory(err);
    free(list.at);
    return status;
}

static void release_snapshot(tt_source *base)
{
    tt_snapshot_source *source = (tt_snapshot_source *)base;
    free(source->opening.at);
    free(source->scopes.at);
    free(source->history.at);
    free(source->device_ends.at);
    free(source->closing.at);
}

void tt_snapshot_source_init(tt_snapshot_source *source)
{
    source->base.open = open_snapshot;
    source->base.release = release_snapshot;
}

tt_status tt_snapshot_add(tt_snapshot *s, tt_event_vec *to, unsigned kind, uint32_t site, uint64_t address,
                          uint64_t size)
{
    tt_event event = {.site = site, .track = s->source->track, .kind = (uint8_t)kind};
    tt_set_value(&event, TT_V_ADDRESS, (int64_t)address);
    if (kind != TT_EV_REUSABLE)
        tt_set_value(&event, TT_V_SIZE, (int64_t)size);
    s->source->base.kinds |= TT_KIND_BIT(kind);
    TT_NEED(TT_PUSH(*to, event), s->err);
    return TT_OK;
}
