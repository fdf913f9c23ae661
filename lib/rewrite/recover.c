/* Copies a log's sound blocks as they are, whatever their kind, under a new index. Where one is left out, the copy says
 * so in its metadata, and has the reader take up its state from the next checkpoint. */
#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <tracetool/check.h>

#include "format/writer.h"
#include "rewrite/inspect.h"
#include "util/file.h"

typedef struct {
    uint64_t records; /* Of names, as far as a reader gets. */
    uint32_t id;
    bool is_open, has_lost, after_gap;
} stream;

typedef struct {
    tt_outfile file;
    tt_error *err;
    bool has_failed; /* Writing; `err` says why. */
    tt_log_writer *writer;
    tt_buf payload;
    uint64_t events, flaws;
    bool has_totals;
    /* Of the log in hand: */
    const tt_inspection *log;
    stream *streams;
    bool hides_cut; /* It was cut off where its streams do not show it. */
} salvager;

static bool write_out(void *context, const void *bytes, size_t len)
{
    salvager *s = context;
    s->has_failed = tt_write_all(s->file.fd, s->file.name, bytes, len, s->err) != TT_OK;
    return !s->has_failed;
}

static tt_status written(const salvager *s, bool ok)
{
    if (ok)
        return TT_OK;
    return s->has_failed ? s->err->status : tt_no_memory(s->err);
}

static stream *stream_of(const salvager *s, const tt_log_block *block)
{
    const tt_log_source *owner = s->log->owners[block - s->log->file->blocks.at];
    return owner ? &s->streams[owner->base.index - s->log->sources[0]->base.index] : NULL;
}

static tt_status emit(salvager *s, const tt_block_header *header)
{
    uint64_t offset;
    return written(s, tt_log_writer_add(s->writer, header, s->payload.at, &offset));
}

static tt_status write_tally(salvager *s, stream *to, tt_tally_kind kind, uint64_t count)
{
    static const char record[] = {2 * 16 + TT_RECORD_META, 0, 0}; /* Two new strings. */
    char text[64];
    int len = snprintf(text, sizeof text, "tt.%s%c%" PRIu64 "%c", tt_tally_key(kind), TT_END_OF_STRING, count,
                       TT_END_OF_STRING);
    s->payload.len = 0;
    tt_section_add(&s->payload, NULL, TT_SECTION_NOISE, (tt_str){text, (size_t)len});
    tt_section_add(&s->payload, NULL, TT_SECTION_NOISE, (tt_str){record, sizeof record});
    TT_NEED(!s->payload.failed, s->err);
    size_t size = s->payload.len;
    return emit(s, &(tt_block_header){.kind = TT_BLOCK_NAMES,
                                      .codec = TT_CODEC_DEFLATE,
                                      .stream = to->id,
                                      .size = (uint32_t)size,
                                      .raw_size = (uint32_t)(len + sizeof record),
                                      .count = 1,
                                      .checksum = crc32_gzip_refl(0, (uint8_t *)s->payload.at, size),
                                      .first_record = (int64_t)to->records++});
}

/* What belongs to no stream is counted on the file's first, as the reader has it. */
static tt_status end_stream(salvager *s, stream *ended)
{
    const tt_source *source = &s->log->sources[ended - s->streams]->base;
    ended->is_open = false;
    if (ended->has_lost)
        TT_TRY(write_tally(s, ended, TT_TALLY_DAMAGED, TT_MAX(source->tallies[TT_TALLY_DAMAGED], 1)));
    return ended == s->streams && s->hides_cut ? write_tally(s, ended, TT_TALLY_CUT, 1) : TT_OK;
}

static tt_status copy_block(salvager *s, const tt_log_block *block)
{
    tt_block_header header = block->header;
    stream *owner = stream_of(s, block);
    if (header.kind == TT_BLOCK_INDEX || header.kind == TT_BLOCK_END)
        return TT_OK;
    if (owner) {
        owner->id = header.stream;
        owner->is_open = true;
        if (header.kind == TT_BLOCK_NAMES && (uint64_t)header.first_record <= owner->records)
            owner->records = TT_MAX(owner->records, (uint64_t)header.first_record + header.count);
        if (header.kind == TT_BLOCK_CHECKPOINT && owner->after_gap) {
            if (!(header.flags & TT_CHECKPOINT_FIRST)) /* A part is of no use without those before it. */
                return TT_OK;
            header.flags |= TT_CHECKPOINT_AFTER_GAP;
            owner->after_gap = false;
        }
        if (header.kind == TT_BLOCK_CLOSE)
            TT_TRY(end_stream(s, owner));
    }
    s->has_totals |= header.kind == TT_BLOCK_TOTALS;
    s->events += header.kind == TT_BLOCK_EVENTS ? header.count : 0;
    s->payload.len = 0;
    TT_NEED(tt_buf_room(&s->payload, header.size), s->err);
    TT_TRY(tt_read_at(s->log->file->fd, s->log->sources[0]->base.path, block->offset + TT_BLOCK_HEADER_SIZE,
                      s->payload.at, header.size, &s->payload.len, s->err));
    if (s->payload.len != header.size)
        return tt_fail_in(s->err, TT_BAD_INPUT, s->log->sources[0]->base.path,
                          "byte %" PRIu64 ": the file shrank while it was read; try again", block->offset);
    return emit(s, &header);
}

/* Logs that were joined stay apart, since each numbers its own streams. */
static tt_status end_segment(salvager *s)
{
    for (size_t i = 0; i < s->log->source_count; i++)
        if (s->streams[i].is_open)
            TT_TRY(end_stream(s, &s->streams[i]));
    tt_status status = written(s, tt_log_writer_finish(s->writer));
    tt_log_writer_free(s->writer);
    s->writer = NULL;
    return status;
}

static tt_status begin_segment(salvager *s)
{
    s->writer = tt_log_writer_new((tt_log_sink){write_out, s, NULL});
    return written(s, s->writer);
}

static void count_losses(salvager *s)
{
    const tt_inspection *log = s->log;
    for (const tt_flaw *flaw = log->flaws.at; flaw < TT_END(log->flaws); flaw++) {
        stream *owner = flaw->block ? stream_of(s, flaw->block) : NULL;
        if (flaw->is_lost && !(flaw->block && tt_is_redundant(flaw->block->header.kind)))
            (owner ? owner : s->streams)->has_lost = true;
    }
    s->flaws += log->flaws.len;
    s->hides_cut = log->sources[0]->base.tallies[TT_TALLY_CUT];
    for (size_t i = 0; i < log->source_count; i++) {
        const tt_log_source *source = log->sources[i];
        s->hides_cut &= !source->blocks.len || source->blocks.at[source->blocks.len - 1]->header.kind == TT_BLOCK_CLOSE;
    }
}

static tt_status copy_log(salvager *s)
{
    const tt_inspection *log = s->log;
    const tt_flaw *flaw = log->flaws.at;
    count_losses(s);
    TT_TRY(begin_segment(s));
    for (const tt_log_block *block = log->file->blocks.at; block < TT_END(log->file->blocks); block++) {
        if (block > log->file->blocks.at && block->segment != block[-1].segment) {
            TT_TRY(end_segment(s));
            TT_TRY(begin_segment(s));
        }
        bool is_lost = false;
        for (; flaw < TT_END(log->flaws) && flaw->offset <= block->offset; flaw++) {
            is_lost |= flaw->is_lost && flaw->block == block;
            for (size_t i = 0; flaw->is_lost && !flaw->block && i < log->source_count; i++)
                s->streams[i].after_gap = true;
        }
        if (!is_lost)
            TT_TRY(copy_block(s, block));
        else if (stream_of(s, block) &&
                 (block->header.kind == TT_BLOCK_EVENTS || block->header.kind == TT_BLOCK_CHECKPOINT))
            stream_of(s, block)->after_gap = true;
    }
    return end_segment(s);
}

static tt_status take_log(void *context, const tt_inspection *log, tt_error *err)
{
    salvager *s = context;
    s->log = log;
    s->streams = calloc(log->source_count, sizeof *s->streams);
    TT_NEED(s->streams, err);
    tt_status status = copy_log(s);
    free(s->streams);
    return status;
}

tt_status tt_recover(tt_trace *trace, const char *path, tt_error *err)
{
    tt_error unheard;
    salvager s = {.err = err ? err : &unheard};
    TT_TRY(tt_spare_inputs(trace, path, err));
    TT_TRY(tt_outfile_open_log(&s.file, path, &trace->notes, err));
    tt_status status = tt_inspect(trace, "recover", take_log, &s, s.err);
    if (status == TT_OK && !s.events && !s.has_totals && trace->damage[0])
        status = tt_fail(err, TT_BAD_INPUT, "%s: no event can be saved; copy the log again if you can", trace->damage);
    status = tt_outfile_close(&s.file, status, err);
    tt_log_writer_free(s.writer);
    free(s.payload.at);
    TT_TRY(status);
    trace->damage[0] = '\0';
    tt_note(&trace->notes, TT_NOTE_REMARK, "saved %" PRIu64 " event%s, past %" PRIu64 " damaged part%s", s.events,
            tt_plural(s.events), s.flaws, tt_plural(s.flaws));
    return TT_OK;
}
