#include "format/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "format/variants.h"

enum {
    INDEX_ENTRIES = 1024, /* An index block is written this often, so the writer's memory stays bounded. */
    /* Restatements are written once this many times their size has gone by, which bounds their share of the log. */
    CHECKPOINT_SPACING = 16,
    NAMES_SPACING = 64,
    OPEN_ITEM_BYTES = 4, /* About what one entry of a checkpoint takes. */
    LEAST_NAMES_SPACING = 1 << 20,
};

struct tt_log_writer {
    tt_log_sink sink;
    tt_compressor compressor;
    tt_encoder encoder;
    tt_buf block; /* The one being built: room for its header, then its payload. */
    tt_buf index; /* Headers of the blocks since the last index block. */
    uint64_t offset, last_index;
    uint64_t events; /* Those in this log, other than counts of lost ones. */
    uint64_t lost, lost_by_closed;
    uint32_t streams, restarts;
    bool failed;
};

struct tt_log_stream {
    tt_log_writer *writer;
    uint32_t id;
    uint32_t restarts; /* The writer's, when it last wrote. */
    tt_records records;
    tt_record_mark written;
    tt_buf second_copies; /* Whole names blocks, which go out again after the next events. */
    tt_stream_state state;
    uint64_t lost_written;
    int64_t last_time;
    uint64_t names_bytes, since_names, since_checkpoint;
    bool has_gap;
};

static bool check(tt_log_writer *w, bool ok)
{
    w->failed |= !ok;
    return !w->failed;
}

static bool emit(tt_log_writer *w, const void *bytes, size_t len)
{
    w->offset += len;
    return check(w, !w->failed && w->sink.write(w->sink.context, bytes, len));
}

static void begin_block(tt_log_writer *w)
{
    w->block.len = 0;
    tt_buf_add(&w->block, (const char[TT_BLOCK_HEADER_SIZE]){0}, TT_BLOCK_HEADER_SIZE);
}

static bool seal_block(tt_log_writer *w, tt_block_header *header)
{
    if (!check(w, !w->block.failed))
        return false;
    header->codec = w->compressor.codec;
    header->size = (uint32_t)(w->block.len - TT_BLOCK_HEADER_SIZE);
    header->checksum = (uint32_t)crc32(0, (const Bytef *)w->block.at + TT_BLOCK_HEADER_SIZE, header->size);
    tt_block_header_pack(header, (uint8_t *)w->block.at);
    return true;
}

/* The index and the end mark say where they are themselves, so that a reader notices when the file has been shifted. */
static bool write_locator(tt_log_writer *w, uint8_t kind)
{
    tt_block_header header = {.kind = kind, .previous_index = (int64_t)w->last_index, .own_offset = (int64_t)w->offset};
    begin_block(w);
    if (kind == TT_BLOCK_INDEX) {
        header.count = (uint32_t)(w->index.len / sizeof header);
        header.raw_size = (uint32_t)w->index.len;
        tt_section_add(&w->block, &w->compressor, TT_SECTION_REPEATS, tt_buf_view(&w->index));
        w->index.len = 0;
        w->last_index = w->offset;
    }
    return seal_block(w, &header) && emit(w, w->block.at, w->block.len);
}

static bool emit_block(tt_log_writer *w, const char *block, size_t len)
{
    tt_buf_add(&w->index, block + TT_BLOCK_SYNC_SIZE, sizeof(tt_block_header));
    return check(w, !w->index.failed) && emit(w, block, len) &&
           (w->index.len < INDEX_ENTRIES * sizeof(tt_block_header) || write_locator(w, TT_BLOCK_INDEX));
}

tt_log_writer *tt_log_writer_new(tt_log_sink sink)
{
    tt_log_writer *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->sink = sink;
    if (sink.compressor)
        w->compressor = *sink.compressor;
    uint8_t header[TT_LOG_HEADER_SIZE];
    tt_log_header_pack(header);
    if ((sink.compressor || tt_deflate_open(&w->compressor)) && emit(w, header, sizeof header))
        return w;
    tt_log_writer_free(w);
    return NULL;
}

bool tt_log_writer_add(tt_log_writer *w, const tt_block_header *header, const void *payload, uint64_t *offset)
{
    begin_block(w);
    tt_buf_add(&w->block, payload, header->size);
    if (!check(w, !w->block.failed))
        return false;
    tt_block_header_pack(header, (uint8_t *)w->block.at);
    *offset = w->offset;
    return emit_block(w, w->block.at, w->block.len);
}

bool tt_log_writer_restart(tt_log_writer *w, uint64_t *gone)
{
    *gone = w->events + w->lost_by_closed;
    w->lost -= w->lost_by_closed;
    w->events = w->lost_by_closed = w->offset = w->last_index = w->index.len = 0;
    w->restarts++;
    uint8_t header[TT_LOG_HEADER_SIZE];
    tt_log_header_pack(header);
    return emit(w, header, sizeof header);
}

uint64_t tt_log_writer_lost(const tt_log_writer *w)
{
    return w->lost;
}

bool tt_log_writer_finish(tt_log_writer *w)
{
    return write_locator(w, TT_BLOCK_INDEX) && write_locator(w, TT_BLOCK_END);
}

void tt_log_writer_free(tt_log_writer *w)
{
    if (!w)
        return;
    if (!w->sink.compressor)
        tt_deflate_close(&w->compressor);
    tt_encoder_free(&w->encoder);
    free(w->block.at);
    free(w->index.at);
    free(w);
}

tt_log_stream *tt_log_stream_new(tt_log_writer *w)
{
    tt_log_stream *s = calloc(1, sizeof *s);
    if (s)
        *s = (tt_log_stream){.writer = w, .id = w->streams++, .restarts = w->restarts, .last_time = INT64_MIN};
    return s;
}

bool tt_log_stream_meta(tt_log_stream *s, tt_str key, tt_str value)
{
    return check(s->writer, tt_records_meta(&s->records, key, value));
}

bool tt_log_stream_name(tt_log_stream *s, const tt_names *names, tt_event *events, size_t count)
{
    return check(s->writer, tt_records_name(&s->records, names, events, count));
}

/* Writes the records from `from` on. New ones are kept for their second copy. */
static bool write_names(tt_log_stream *s, tt_record_mark from, bool are_new)
{
    tt_log_writer *w = s->writer;
    for (tt_record_mark end = tt_records_end(&s->records), to; from.record < end.record; from = to) {
        to = tt_records_block_end(&s->records, from, end);
        tt_block_header header = {.kind = TT_BLOCK_NAMES,
                                  .stream = s->id,
                                  .count = (uint32_t)(to.record - from.record),
                                  .first_record = (int64_t)from.record};
        begin_block(w);
        for (size_t i = 0; i < TT_NAMES_SECTIONS; i++) {
            tt_str part = {tt_buf_view(&s->records.sections[i]).at + from.bytes[i], to.bytes[i] - from.bytes[i]};
            tt_section_add(&w->block, &w->compressor, TT_SECTION_TEXT, part);
            header.raw_size += (uint32_t)part.len;
        }
        if (!seal_block(w, &header))
            return false;
        if (are_new) {
            tt_buf_add(&s->second_copies, w->block.at, w->block.len);
            s->names_bytes += w->block.len;
            s->written = to;
        }
        if (!check(w, !s->second_copies.failed) || !emit_block(w, w->block.at, w->block.len))
            return false;
    }
    return !w->failed;
}

static bool write_new_names(tt_log_stream *s)
{
    if (s->restarts != s->writer->restarts) {
        s->restarts = s->writer->restarts;
        s->written = (tt_record_mark){0};
        s->has_gap = true;
    }
    return write_names(s, s->written, true);
}

static bool write_second_copies(tt_log_stream *s)
{
    tt_block_header header;
    for (size_t at = 0; at < s->second_copies.len; at += TT_BLOCK_HEADER_SIZE + header.size) {
        memcpy(&header, s->second_copies.at + at + TT_BLOCK_SYNC_SIZE, sizeof header);
        if (!emit_block(s->writer, s->second_copies.at + at, TT_BLOCK_HEADER_SIZE + header.size))
            return false;
    }
    s->second_copies.len = 0;
    return true;
}

static bool encode(tt_log_stream *s, tt_block_header *header, const tt_event *events, size_t count, tt_clock clock)
{
    tt_log_writer *w = s->writer;
    header->stream = s->id;
    header->count = (uint32_t)count;
    for (size_t i = 0; i < count; i++)
        header->kinds |= TT_KIND_BIT(events[i].kind);
    begin_block(w);
    return check(
        w, !count || tt_encode_events(&w->encoder, events, count, clock, &w->compressor, &w->block, &header->raw_size));
}

static bool write_checkpoint(tt_log_stream *s)
{
    tt_log_writer *w = s->writer;
    size_t total, at = 0;
    tt_event *events = tt_state_events(&s->state, &total);
    bool ok = check(w, events != NULL);
    while (ok) {
        size_t count = TT_MIN(total - at, TT_MAX_BLOCK_EVENTS);
        tt_block_header header = {.kind = TT_BLOCK_CHECKPOINT,
                                  .flags =
                                      (at == 0 ? TT_CHECKPOINT_FIRST | (s->has_gap ? TT_CHECKPOINT_AFTER_GAP : 0) : 0) |
                                      (at + count == total ? TT_CHECKPOINT_LAST : 0),
                                  .min_time = s->last_time,
                                  .max_time = s->last_time};
        ok = encode(s, &header, events + at, count, TT_CLOCK_NS) && seal_block(w, &header) &&
             emit_block(w, w->block.at, w->block.len);
        at += count;
        if (at == total)
            break;
    }
    free(events);
    s->since_checkpoint = 0;
    s->has_gap = false;
    return ok;
}

/* Written ahead of a block, not after one, so that a short log has none. */
static bool restate_if_due(tt_log_stream *s)
{
    if (s->since_names >= TT_MAX(s->names_bytes * NAMES_SPACING, LEAST_NAMES_SPACING)) {
        s->since_names = 0;
        return write_names(s, (tt_record_mark){0}, false) && write_checkpoint(s);
    }
    size_t size = 2 * TT_BLOCK_HEADER_SIZE + tt_state_size(&s->state) * OPEN_ITEM_BYTES;
    return (s->since_checkpoint < size * CHECKPOINT_SPACING && !s->has_gap) || write_checkpoint(s);
}

static void count_events(tt_log_writer *w, const tt_block_header *header, const tt_event *events)
{
    w->events += header->count;
    for (size_t i = 0; header->kinds & TT_KIND_BIT(TT_EV_LOST) && i < header->count; i++)
        if (events[i].kind == TT_EV_LOST)
            w->events--;
}

static bool write_events(tt_log_stream *s, const tt_event *events, size_t count, tt_clock clock,
                         const tt_interner *variants)
{
    tt_log_writer *w = s->writer;
    tt_block_header header = {.kind = TT_BLOCK_EVENTS,
                              .min_time = tt_clock_ns(&clock, events[0].time),
                              .max_time = tt_clock_ns(&clock, events[count - 1].time)};
    tt_step_range steps;
    if (s->last_time == INT64_MIN) /* A checkpoint may come first, as in a cut of another log. */
        s->last_time = header.min_time;
    if (!restate_if_due(s) || !encode(s, &header, events, count, clock) ||
        !check(w, tt_state_follow(&s->state, &s->records, events, w->encoder.far.at, count, clock, &steps)))
        return false;
    if (variants && variants->items.len &&
        !check(w, tt_encode_variants(&w->encoder, events, variants, &w->compressor, &w->block, &header)))
        return false;
    count_events(w, &header, events);
    header.min_step = steps.min;
    header.max_step = steps.max;
    s->last_time = TT_MAX(s->last_time, header.max_time);
    s->since_names += w->block.len;
    s->since_checkpoint += w->block.len;
    return seal_block(w, &header) && emit_block(w, w->block.at, w->block.len);
}

/* The running total of lost events is metadata too, so that a reader of any part of the log can report it. */
static bool write_lost_total(tt_log_stream *s)
{
    if (s->lost_written == s->state.lost)
        return true;
    char total[24];
    s->writer->lost += s->state.lost - s->lost_written;
    s->lost_written = s->state.lost;
    snprintf(total, sizeof total, "%" PRIu64, s->lost_written);
    return tt_log_stream_meta(s, TT_STR("tt.lost"), tt_cstr(total)) && write_new_names(s);
}

bool tt_log_stream_write(tt_log_stream *s, const tt_event *events, size_t count, tt_clock clock)
{
    return tt_log_stream_write_varying(s, events, count, clock, NULL);
}

bool tt_log_stream_write_varying(tt_log_stream *s, const tt_event *events, size_t count, tt_clock clock,
                                 const tt_interner *variants)
{
    return write_new_names(s) && (!count || write_events(s, events, count, clock, variants)) && write_lost_total(s) &&
           write_second_copies(s);
}

bool tt_log_stream_write_late(tt_log_stream *s, const tt_event *events, size_t count, tt_step_range steps)
{
    tt_log_writer *w = s->writer;
    tt_block_header header = {.kind = TT_BLOCK_EVENTS,
                              .flags = TT_EVENTS_LATE,
                              .min_time = events[0].time,
                              .max_time = events[count - 1].time,
                              .min_step = steps.min,
                              .max_step = steps.max};
    w->events += count;
    return write_new_names(s) && encode(s, &header, events, count, TT_CLOCK_NS) && seal_block(w, &header) &&
           emit_block(w, w->block.at, w->block.len) && write_second_copies(s);
}

bool tt_log_stream_skip(tt_log_stream *s, const tt_event *events, size_t count, tt_clock clock)
{
    tt_encoder *e = &s->writer->encoder;
    tt_step_range steps;
    uint64_t lost = s->state.lost;
    if (!count || !check(s->writer, TT_RESERVE(e->far, count)))
        return !s->writer->failed;
    memset(e->far.at, 1, count);
    bool ok = tt_state_follow(&s->state, &s->records, events, e->far.at, count, clock, &steps);
    s->state.lost = lost;
    s->last_time = TT_MAX(s->last_time, tt_clock_ns(&clock, events[count - 1].time));
    s->has_gap = true;
    return check(s->writer, ok);
}

void tt_log_stream_forget(tt_log_stream *s)
{
    tt_stream_state old = s->state;
    s->state = (tt_stream_state){.spans = old.spans, .serial = old.serial, .lost = old.lost};
    old.spans = (tt_open_set){0};
    tt_state_free(&old);
    s->has_gap = true;
}

bool tt_log_stream_close(tt_log_stream *s)
{
    tt_log_writer *w = s->writer;
    if (!tt_log_stream_write(s, NULL, 0, TT_CLOCK_NS))
        return false;
    w->lost_by_closed += s->lost_written;
    tt_block_header header = {.kind = TT_BLOCK_CLOSE, .stream = s->id};
    begin_block(w);
    return seal_block(w, &header) && emit_block(w, w->block.at, w->block.len);
}

void tt_log_stream_free(tt_log_stream *s)
{
    if (!s)
        return;
    tt_records_free(&s->records);
    tt_state_free(&s->state);
    free(s->second_copies.at);
    free(s);
}
