#include "rewrite/inspect.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdio.h>

#include "log/decode.h"
#include "retention/totals/range.h"
#include "util/file.h"

typedef struct {
    tt_inspection log;
    const char *path;
    tt_decoder decoder;
    tt_buf bytes;
    uint64_t at;       /* Up to here every byte is accounted for. */
    uint64_t start;    /* Of the present one of several joined logs. */
    size_t flaws_then; /* How many there were before it. */
    uint32_t gaps;     /* The reader's unreadable stretches that have a flaw by now. */
} inspector;

static tt_status add_flaw(inspector *in, tt_flaw flaw, tt_error *err)
{
    tt_trace *trace = in->log.sources[0]->base.trace;
    flaw.path = in->path;
    if (!trace->damage[0])
        snprintf(trace->damage, sizeof trace->damage, "%s, byte %" PRIu64 " (%s)", in->path, flaw.offset, flaw.problem);
    TT_NEED(TT_PUSH(in->log.flaws, flaw), err);
    return TT_OK;
}

static tt_status load(inspector *in, uint64_t offset, size_t len, tt_error *err)
{
    in->bytes.len = 0;
    TT_NEED(tt_buf_room(&in->bytes, len), err);
    return tt_read_at(in->log.file->fd, in->path, offset, in->bytes.at, len, &in->bytes.len, err);
}

static uint32_t checksum(const char *bytes, size_t len)
{
    return crc32_gzip_refl(0, (const uint8_t *)bytes, len);
}

/* `*problem` is NULL if the payload is sound. Leaves the block in `bytes`. */
static tt_status verify(inspector *in, const tt_log_block *block, const char **problem, tt_error *err)
{
    const tt_block_header *header = &block->header;
    *problem = "it claims to be larger than 32 MiB";
    if (header->size > TT_MAX_BLOCK)
        return TT_OK;
    TT_TRY(load(in, block->offset, TT_BLOCK_HEADER_SIZE + header->size, err));
    bool sound = in->bytes.len == TT_BLOCK_HEADER_SIZE + header->size &&
                 checksum(in->bytes.at + TT_BLOCK_HEADER_SIZE, header->size) == header->checksum;
    *problem = sound ? NULL : "its checksum is wrong";
    return TT_OK;
}

static tt_status take_file_header(inspector *in, tt_error *err)
{
    TT_TRY(load(in, in->at, TT_LOG_HEADER_SIZE, err));
    bool sound = in->bytes.len < TT_LOG_HEADER_SIZE ||
                 checksum(in->bytes.at, TT_LOG_HEADER_SIZE - 4) == tt_load32(in->bytes.at + TT_LOG_HEADER_SIZE - 4);
    in->start = in->at;
    in->flaws_then = in->log.flaws.len;
    in->at += TT_LOG_HEADER_SIZE;
    tt_flaw flaw = {.problem = "the file header's checksum is wrong", .offset = in->start, .size = TT_LOG_HEADER_SIZE};
    return sound ? TT_OK : add_flaw(in, flaw, err);
}

/* What lies before `end` and is not listed: file headers, an index that was followed, a cut, or damage. The reader has
 * told the last two apart, and `gaps` is its count of the latter so far. */
static tt_status take_unlisted(inspector *in, uint64_t end, uint32_t gaps, tt_error *err)
{
    while (in->at < end) {
        tt_log_block block = {.offset = in->at};
        TT_TRY(load(in, in->at, TT_BLOCK_HEADER_SIZE, err));
        if (!in->at || tt_str_starts(tt_buf_view(&in->bytes), TT_STR(TT_LOG_MAGIC))) {
            TT_TRY(take_file_header(in, err));
            continue;
        }
        bool is_locator = in->bytes.len == TT_BLOCK_HEADER_SIZE &&
                          tt_block_header_unpack((const uint8_t *)in->bytes.at, &block.header) &&
                          (block.header.kind == TT_BLOCK_INDEX || block.header.kind == TT_BLOCK_END);
        if (is_locator && in->log.file->is_indexed) { /* Following it has verified it. */
            in->at += TT_BLOCK_HEADER_SIZE + block.header.size;
            continue;
        }
        if (gaps > in->gaps)
            TT_TRY(add_flaw(in, (tt_flaw){NULL, "no whole block is there", in->at, end - in->at, NULL, true}, err));
        in->at = end;
        in->start = UINT64_MAX; /* Another log may have begun in there. */
    }
    in->gaps = gaps;
    return TT_OK;
}

/* What can be wrong with a block whose checksum is right. */
static tt_status judge_contents(inspector *in, tt_log_block *block, tt_log_source *owner, const char **problem,
                                tt_error *err)
{
    const tt_block_header *header = &block->header;
    if (header->kind == TT_BLOCK_END && in->start != UINT64_MAX && in->log.flaws.len == in->flaws_then &&
        (uint64_t)header->own_offset != block->offset - in->start)
        *problem = "whole blocks before it were removed or added";
    bool has_events = header->kind == TT_BLOCK_EVENTS || header->kind == TT_BLOCK_CHECKPOINT;
    if (!has_events && header->kind != TT_BLOCK_TOTALS && header->kind != TT_BLOCK_STEP_TOTALS)
        return TT_OK;
    if (owner && has_events) {
        TT_TRY(tt_decode_block(&in->decoder, owner, block, err));
    } else if (owner) {
        tt_range range;
        tt_status status =
            tt_range_decode(&in->decoder.unpacker, in->log.file, in->path, block, TT_READ_ALL, &range, err);
        tt_range_free(&range);
        TT_TRY(status);
    }
    *problem = owner ? in->decoder.unpacker.fault : "its times are impossible";
    return TT_OK;
}

static tt_status take_block(inspector *in, tt_log_block *block, tt_log_source *owner, tt_error *err)
{
    tt_flaw flaw = {.offset = block->offset, .size = TT_BLOCK_HEADER_SIZE + (uint64_t)block->header.size};
    flaw.block = block;
    in->at = block->offset + flaw.size;
    TT_TRY(verify(in, block, &flaw.problem, err));
    uint8_t header[TT_BLOCK_HEADER_SIZE];
    tt_block_header_pack(&block->header, header);
    if (!flaw.problem)
        TT_TRY(judge_contents(in, block, owner, &flaw.problem, err));
    flaw.is_lost = flaw.problem;
    if (!flaw.problem && memcmp(header, in->bytes.at, sizeof header) != 0)
        flaw.problem = "its header is damaged, but the index has a copy";
    if (flaw.is_lost && owner && !tt_is_redundant(block->header.kind) && !block->counted) {
        block->counted = true;
        tt_tally_damage(&owner->base, block->offset, flaw.problem);
    }
    return flaw.problem ? add_flaw(in, flaw, err) : TT_OK;
}

static tt_status inspect_file(inspector *in, tt_error *err)
{
    tt_inspection *log = &in->log;
    tt_log_file *file = log->file;
    log->owners = calloc(file->blocks.len + 1, sizeof(tt_log_source *));
    TT_NEED(log->owners, err);
    for (size_t i = 0; i < log->source_count; i++) {
        tt_log_source *source = log->sources[i];
        for (size_t n = 0; n < source->blocks.len; n++)
            log->owners[source->blocks.at[n] - file->blocks.at] = source;
        for (size_t n = 0; n < source->totals.len; n++)
            log->owners[source->totals.at[n] - file->blocks.at] = source;
    }
    for (size_t i = 0; i < file->blocks.len; i++) {
        tt_log_block *block = &file->blocks.at[i];
        TT_TRY(take_unlisted(in, block->offset, block->gaps, err));
        TT_TRY(take_block(in, block, log->owners[i], err));
        tt_progress(log->sources[0]->base.trace, in->path, block->offset, file->size);
    }
    return take_unlisted(in, file->size, file->gaps, err);
}

static tt_log_file *file_of(const tt_source *source)
{
    return source->open == tt_log_open_stream ? ((const tt_log_source *)source)->file : NULL;
}

tt_status tt_inspect(tt_trace *trace, const char *verb, tt_inspected *found, void *context, tt_error *err)
{
    const tt_source *other = NULL;
    bool has_log = false;
    for (size_t i = 0, count; i < trace->sources.len; i += count) {
        tt_source **sources = trace->sources.at + i;
        tt_log_file *file = file_of(*sources);
        for (count = 1; i + count < trace->sources.len && file && file_of(sources[count]) == file;)
            count++;
        if (!file) {
            if (!other)
                other = *sources;
            continue;
        }
        has_log = true;
        inspector in = {.log = {.file = file, .sources = (tt_log_source **)sources, .source_count = count},
                        .path = sources[0]->path};
        tt_status status = inspect_file(&in, err);
        if (status == TT_OK)
            status = found(context, &in.log, err);
        tt_decoder_free(&in.decoder);
        free(in.bytes.at);
        free(in.log.owners);
        free(in.log.flaws.at);
        TT_TRY(status);
    }
    if (!has_log)
        return tt_fail(err, TT_NOT_RECORDED,
                       "%s: this is no tracetool log, so it has no blocks to %s; 'tracetool info' says whether it is "
                       "whole, and 'tracetool import' keeps what can be read",
                       other ? other->path : "the trace", verb);
    if (other)
        tt_note(&trace->notes, TT_NOTE_LEFT_OUT, "left out the inputs that are no tracetool log, starting with %s",
                other->path);
    return TT_OK;
}
