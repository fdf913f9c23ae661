/* The keeper's file. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "keep/keeper.h"

enum { WRITE_SIZE = 4 << 20 };

static bool take_bytes(void *context, const void *bytes, size_t len)
{
    tt_keeper *k = context;
    tt_buf_add(&k->unwritten, bytes, len);
    k->size += len;
    return !k->unwritten.failed;
}

tt_status tt_store_flush(tt_keeper *k, tt_error *err)
{
    size_t len = k->unwritten.len;
    k->unwritten.len = 0;
    return tt_write_all(k->fd, k->name, k->unwritten.at, len, err);
}

tt_status tt_store_append(tt_keeper *k, tt_kept_block *kept, const void *payload, tt_error *err)
{
    k->blocks++;
    TT_NEED(tt_log_writer_add(k->writer, &kept->block.header, payload, &kept->block.offset), err);
    return k->unwritten.len < WRITE_SIZE ? TT_OK : tt_store_flush(k, err);
}

static tt_status copy_block(tt_keeper *k, tt_kept_block *kept, tt_buf *room, tt_error *err)
{
    size_t size = kept->block.header.size, got = size;
    TT_NEED(tt_buf_room(room, size), err);
    if (!kept->payload)
        TT_TRY(tt_read_at(k->file.fd, k->name, kept->block.offset + TT_BLOCK_HEADER_SIZE, room->at, size, &got, err));
    if (got < size)
        return tt_fail(err, TT_SYSTEM, "%s: something else has cut the file short", k->name);
    return tt_store_append(k, kept, kept->payload ? kept->payload : room->at, err);
}

/* A stream's names and gaps go at both of its ends, so that one damaged stretch cannot take both copies. Its
 * totals come before its events, so that a copy that is cut short has the more valuable part. */
static tt_status copy_stream(tt_keeper *k, tt_kept_stream *s, tt_buf *room, tt_error *err)
{
    enum { FIRST_NAMES, TOTALS, EVENTS, SECOND_NAMES, CLOSE, PASSES };
    for (int pass = 0; pass < PASSES; pass++)
        for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++) {
            unsigned kind = b->block.header.kind;
            tt_kept_block twin = *b;
            int own = tt_is_written_twice(kind) ? (pass ? SECOND_NAMES : FIRST_NAMES)
                      : kind == TT_BLOCK_CLOSE  ? CLOSE
                      : kind >= TT_BLOCK_TOTALS ? TOTALS
                                                : EVENTS;
            if (b->stays && pass == own)
                TT_TRY(copy_block(k, pass == FIRST_NAMES ? &twin : b, room, err));
        }
    size_t kept = 0;
    for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++) {
        free(b->payload);
        b->payload = NULL;
        if (b->stays)
            s->blocks.at[kept++] = *b;
    }
    s->blocks.len = kept;
    return TT_OK;
}

static tt_status copy_all(tt_keeper *k, tt_error *err)
{
    tt_log_writer_free(k->writer);
    k->size = k->blocks = 0;
    TT_NEED(k->writer = tt_log_writer_new((tt_log_sink){take_bytes, k, &k->compressor}), err);
    tt_buf room = {0};
    tt_status status = TT_OK;
    for (size_t i = 0; i < k->streams.len && status == TT_OK; i++)
        status = copy_stream(k, &k->streams.at[i], &room, err);
    free(room.at);
    return status == TT_OK ? tt_store_flush(k, err) : status;
}

static tt_status cannot(const tt_keeper *k, const char *doing, tt_error *err)
{
    return tt_fail(err, TT_SYSTEM, "cannot %s %s: %s", doing, k->name, strerror(errno));
}

/* The lock tells other writers that the log is in use. Without the sync, a power cut could take the whole run. */
static tt_status fill_draft(tt_keeper *k, const tt_outfile *draft, tt_error *err)
{
    if (!draft->target)
        return tt_fail(err, TT_BAD_ARGUMENT, "%s: a log of limited size must be an ordinary file", k->name);
    if ((k->fd = fcntl(draft->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        return cannot(k, "write", err);
    flock(k->fd, LOCK_EX | LOCK_NB);
    TT_TRY(copy_all(k, err));
    return !k->blocks || fdatasync(k->fd) == 0 || errno == EINVAL ? TT_OK : cannot(k, "write", err);
}

static tt_status replace_file(tt_keeper *k, tt_error *err)
{
    if (!k->path) {
        TT_TRY(tt_temp_open(&k->fd, err));
        return copy_all(k, err);
    }
    tt_outfile draft;
    TT_TRY(tt_outfile_open(&draft, k->path, err));
    return tt_outfile_close(&draft, fill_draft(k, &draft, err), err);
}

tt_status tt_store_rewrite(tt_keeper *k, tt_error *err)
{
    int old = k->fd;
    k->fd = -1;
    tt_status status = replace_file(k, err);
    if (old >= 0)
        close(old);
    TT_TRY(status);
    if (k->file.fd >= 0)
        close(k->file.fd);
    /* Not in the place of a closed standard stream, which the caller may reopen. */
    int fd = k->path ? open(k->path, O_RDONLY | O_CLOEXEC) : k->fd;
    k->file.fd = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (k->path && fd >= 0)
        close(fd);
    return k->file.fd >= 0 ? TT_OK : cannot(k, "read", err);
}
