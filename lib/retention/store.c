/* The thinner's file. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "retention/thinner.h"

enum { WRITE_SIZE = 4 << 20 };

static bool take_bytes(void *context, const void *bytes, size_t len)
{
    tt_thinner *k = context;
    tt_buf_add(&k->unwritten, bytes, len);
    k->size += len;
    return !k->unwritten.failed;
}

tt_status tt_store_flush(tt_thinner *k, tt_error *err)
{
    size_t len = k->unwritten.len;
    k->unwritten.len = 0;
    if (k->fd >= 0)
        return tt_write_all(k->fd, k->name, k->unwritten.at, len, err);
    tt_status status = tt_live_file_write(k->live_file, k->unwritten.at, len, err);
    k->file.fd = k->live_file->log.fd;
    return status;
}

tt_status tt_store_append(tt_thinner *k, tt_kept_block *kept, const void *payload, tt_error *err)
{
    k->blocks++;
    TT_NEED(tt_log_writer_add(k->writer, &kept->block.header, payload, &kept->block.offset), err);
    return k->unwritten.len < WRITE_SIZE ? TT_OK : tt_store_flush(k, err);
}

/* It leaves the block where it is, in case the new file comes to nothing. */
static tt_status copy_block(tt_thinner *k, tt_kept_block *kept, tt_buf *room, tt_error *err)
{
    size_t size = kept->block.header.size, got = size;
    TT_NEED(tt_buf_room(room, size), err);
    if (!kept->payload)
        TT_TRY(tt_read_at(k->file.fd, k->name, kept->block.offset + TT_BLOCK_HEADER_SIZE, room->at, size, &got, err));
    if (got < size)
        return tt_fail_in(err, TT_SYSTEM, k->name, "something else has cut the file short");
    tt_kept_block copy = *kept;
    TT_TRY(tt_store_append(k, &copy, kept->payload ? kept->payload : room->at, err));
    kept->next_offset = copy.block.offset;
    return TT_OK;
}

/* A stream's names and gaps go at both of its ends, so that one damaged stretch cannot take both copies. Its
 * totals come before its events, so that a copy that is cut short has the more valuable part. */
static tt_status copy_stream(tt_thinner *k, tt_kept_stream *s, tt_buf *room, tt_error *err)
{
    enum { FIRST_NAMES, TOTALS, EVENTS, SECOND_NAMES, CLOSE, PASSES };
    for (int pass = 0; pass < PASSES; pass++)
        for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++) {
            unsigned kind = b->block.header.kind;
            int own = kind >= TT_BLOCK_TOTALS ? TOTALS : EVENTS;
            if (tt_is_written_twice(kind))
                own = pass ? SECOND_NAMES : FIRST_NAMES;
            else if (kind == TT_BLOCK_CLOSE)
                own = CLOSE;
            if (b->stays && pass == own)
                TT_TRY(copy_block(k, b, room, err));
        }
    return TT_OK;
}

/* Once the new file is whole. */
static void forget_old_file(tt_thinner *k)
{
    for (tt_kept_stream *s = k->streams.at; s < TT_END(k->streams); s++) {
        size_t kept = 0;
        for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++) {
            free(b->payload);
            b->payload = NULL;
            b->block.offset = b->next_offset;
            if (b->stays)
                s->blocks.at[kept++] = *b;
        }
        s->blocks.len = kept;
    }
}

static tt_status copy_all(tt_thinner *k, tt_error *err)
{
    tt_log_writer_free(k->writer);
    k->size = k->blocks = k->unwritten.len = 0;
    k->writer = tt_log_writer_new((tt_log_sink){take_bytes, k, &k->compressor});
    TT_NEED(k->writer, err);
    tt_buf room = {0};
    tt_status status = TT_OK;
    for (size_t i = 0; i < k->streams.len && status == TT_OK; i++)
        status = copy_stream(k, &k->streams.at[i], &room, err);
    free(room.at);
    return status == TT_OK ? tt_store_flush(k, err) : status;
}

static void discard(tt_outfile *draft)
{
    if (draft->owned)
        (void)tt_outfile_close(draft, TT_SYSTEM, NULL);
}

void tt_store_close(tt_thinner *k)
{
    discard(&k->draft);
    if (!k->live_file && k->fd >= 0)
        close(k->fd);
}

tt_status tt_store_publish(tt_thinner *k, tt_error *err)
{
    TT_TRY(tt_store_flush(k, err));
    /* Without the sync, a power cut could take the whole run. */
    if (k->blocks && fdatasync(k->fd) != 0 && errno != EINVAL)
        return tt_fail(err, TT_SYSTEM, "cannot write %s: %s", k->name, strerror(errno));
    TT_TRY(tt_live_file_replace(k->live_file, &k->draft, k->size, err));
    k->is_published = true;
    k->fd = -1;
    k->file.fd = k->live_file->log.fd;
    return TT_OK;
}

static tt_status rewrite_temporary(tt_thinner *k, tt_error *err)
{
    int old = k->fd;
    tt_status status = tt_temp_open(&k->fd, err);
    if (status == TT_OK)
        status = copy_all(k, err);
    if (old >= 0)
        close(old);
    k->file.fd = k->fd;
    return status;
}

static uint64_t measure_what_stays(const tt_thinner *k)
{
    uint64_t bytes = 0;
    for (const tt_kept_stream *s = k->streams.at; s < TT_END(k->streams); s++)
        for (const tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++)
            bytes += tt_bytes_that_stay(b);
    return bytes;
}

/* The new file takes no more than half of what is free, or else what is beyond the reserve. */
static tt_status rewrite_beside_log(tt_thinner *k, tt_error *err)
{
    tt_outfile next;
    uint64_t bytes = measure_what_stays(k), spared = TT_MIN(bytes, k->live_file->room.reserve);
    if (k->is_published)
        tt_live_file_await_room(k->live_file, bytes, spared);
    else if (tt_free_bytes(k->live_file->log.fd) < bytes + spared)
        return tt_fail(err, TT_SYSTEM, TT_NO_ROOM);
    TT_TRY(tt_live_file_draft(k->live_file, &next, err));
    if (k->is_published)
        k->file.fd = k->live_file->log.fd;
    k->fd = next.fd;
    tt_status status = copy_all(k, err);
    discard(&k->draft);
    k->draft = next;
    k->file.fd = k->fd;
    return status == TT_OK && k->is_published ? tt_store_publish(k, err) : status;
}

/* Others may fill the disk meanwhile. The old file is still the log then, and the draft gives its room back. */
static tt_status rewrite_with_retries(tt_thinner *k, tt_error *err)
{
    enum { LONGEST_PAUSE = 150 };
    tt_error why;
    tt_status status = rewrite_beside_log(k, &why);
    for (unsigned pause = 1;
         status == TT_SYSTEM && k->is_published && !k->live_file->is_overwritten && k->live_file->log.fd >= 0;
         pause = TT_MIN(2 * pause, LONGEST_PAUSE)) {
        discard(&k->draft);
        bool goes_on = tt_live_file_wait(k->live_file, why.message, pause);
        status = rewrite_beside_log(k, &why);
        if (!goes_on)
            break;
    }
    return status == TT_OK ? TT_OK : tt_fail(err, status, "%s", why.message);
}

tt_status tt_store_rewrite(tt_thinner *k, tt_error *err)
{
    TT_TRY(k->live_file ? rewrite_with_retries(k, err) : rewrite_temporary(k, err));
    forget_old_file(k);
    return TT_OK;
}
