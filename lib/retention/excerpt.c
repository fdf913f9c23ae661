/* A failed request, or a count of lost events, is never left out. Where the events around it are, it goes into a block
 * of its own. */
#include <isa-l/crc.h>

#include "core/attribute.h"
#include "format/encode.h"
#include "log/source.h"
#include "model/analysis.h"
#include "read/open.h"
#include "retention/thinner.h"

typedef struct {
    tt_event_vec found;
    tt_event device_free; /* The counter that comes just before one. */
} search;

static bool loses_failures(const tt_kept_block *b)
{
    const tt_block_header *header = &b->block.header;
    return !b->stays && header->kind == TT_BLOCK_EVENTS &&
           header->kinds & (TT_KIND_BIT(TT_EV_REQUEST_FAILED) | TT_KIND_BIT(TT_EV_LOST));
}

/* The names, and each stretch that is needed from its checkpoint on, so that the requests have their steps. */
static tt_status open_losses(tt_thinner *k, const tt_kept_stream *s, tt_trace **trace, tt_error *err)
{
    TT_VEC(tt_log_block) blocks = {0};
    bool ok = true;
    size_t first = 0, taken = 0;
    for (size_t i = 0; ok && i < s->blocks.len; i++) {
        const tt_kept_block *b = &s->blocks.at[i];
        if (b->block.header.kind == TT_BLOCK_NAMES)
            ok = TT_PUSH(blocks, b->block);
        if (tt_begins_checkpoint(&b->block.header))
            first = i;
        for (size_t n = TT_MAX(first, taken); ok && loses_failures(b) && n <= i; taken = ++n) {
            tt_log_block part = s->blocks.at[n].block;
            part.header.flags |= tt_begins_checkpoint(&part.header) ? TT_CHECKPOINT_AFTER_GAP : 0;
            if (part.header.kind == TT_BLOCK_CHECKPOINT ||
                (part.header.kind == TT_BLOCK_EVENTS && !tt_is_late(&part.header)))
                ok = TT_PUSH(blocks, part);
        }
    }
    tt_status status = ok ? TT_OK : tt_no_memory(err);
    if (ok && taken)
        status = tt_open_blocks(k, blocks.at, blocks.len, INT64_MAX, trace, err);
    free(blocks.at);
    return status == TT_OK && taken ? tt_combine_sources(*trace, false, err) : status;
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
    search *s = state;
    for (size_t i = 0; i < batch.count; i++) {
        tt_event event = batch.events[i];
        if (event.kind != TT_EV_COUNTER && event.kind != TT_EV_REQUEST_FAILED && event.kind != TT_EV_LOST)
            continue;
        const tt_step *step = tt_query_step(q, batch.contexts[i].step);
        event.has &= TT_HAS_VALUES;
        event.variant = 0;
        if (step->numbered)
            tt_set_step(&event, step->number);
        if (event.kind == TT_EV_COUNTER) {
            if (tt_str_equal(tt_site_name(&q->trace->names, event.site), TT_STR("device_free")))
                s->device_free = event;
            continue;
        }
        event.has &= (uint8_t) ~(1u << TT_V_CHUNKS);
        event.value[TT_V_CHUNKS] = 0;
        s->device_free.time = event.time;
        TT_NEED((!s->device_free.kind || TT_PUSH(s->found, s->device_free)) && TT_PUSH(s->found, event), err);
        s->device_free.kind = 0;
    }
    return TT_OK;
}

static uint32_t place_among(const uint32_t *ids, size_t count, uint32_t id)
{
    uint32_t at = 0;
    while (at + 1 < count && ids[at] != id)
        at++;
    return at;
}

/* Gives the events the log's own ids. */
static bool add_block(tt_thinner *k, uint32_t stream, const tt_log_source *source, tt_event *events, size_t count)
{
    tt_kept_block kept = {.steps = TT_NO_SERIES, .stays = true};
    tt_block_header *header = &kept.block.header;
    *header = (tt_block_header){.kind = TT_BLOCK_EVENTS,
                                .codec = k->compressor.codec,
                                .flags = TT_EVENTS_LATE | TT_EVENTS_EXCERPT,
                                .stream = stream,
                                .count = (uint32_t)count,
                                .min_time = events[0].time,
                                .max_time = events[count - 1].time,
                                .min_step = INT64_MAX,
                                .max_step = INT64_MIN};
    for (tt_event *event = events; event < events + count; event++) {
        event->site = place_among(source->sites.at, source->sites.len, event->site);
        event->track = place_among(source->tracks.at, source->tracks.len, event->track);
        header->kinds |= TT_KIND_BIT(event->kind);
        if (event->has & TT_HAS_STEP) {
            header->min_step = TT_MIN(header->min_step, event->step);
            header->max_step = TT_MAX(header->max_step, event->step);
        }
    }
    tt_encoder encoder = {0};
    tt_buf payload = {0};
    bool ok = tt_encode_events(&encoder, events, count, TT_CLOCK_NS, &k->compressor, &payload, &header->raw_size);
    tt_encoder_free(&encoder);
    header->size = (uint32_t)payload.len;
    header->checksum = crc32_gzip_refl(0, (const uint8_t *)payload.at, payload.len);
    kept.payload = payload.at;
    if (ok && TT_PUSH(k->streams.at[stream].blocks, kept))
        return true;
    free(payload.at);
    return false;
}

static tt_status copy_failures(tt_thinner *k, uint32_t stream, tt_trace *trace, tt_error *err)
{
    tt_query query;
    search s = {0};
    tt_status status = tt_query_open_window(&query, trace, (tt_window){0, INT64_MIN, INT64_MAX}, err);
    if (status == TT_OK)
        status = tt_pass_run(&(tt_observer){.update = see, .state = &s, .query = &query}, 1, err);
    for (size_t at = 0; status == TT_OK && at < s.found.len; at += TT_MAX_BLOCK_EVENTS)
        if (!add_block(k, stream, (const tt_log_source *)trace->sources.at[0], s.found.at + at,
                       TT_MIN(s.found.len - at, TT_MAX_BLOCK_EVENTS)))
            status = tt_no_memory(err);
    tt_query_close(&query);
    free(s.found.at);
    return status;
}

tt_status tt_keep_failures(tt_thinner *k, uint32_t stream, tt_error *err)
{
    tt_trace *trace = NULL;
    tt_status status = open_losses(k, &k->streams.at[stream], &trace, err);
    if (status == TT_OK && trace)
        status = copy_failures(k, stream, trace, err);
    tt_trace_close(trace);
    return status;
}
