/* Writes a log: names, events, checkpoints and the index. One thread at a time for a writer and all its streams. */
#ifndef TT_FORMAT_WRITER_H
#define TT_FORMAT_WRITER_H

#include "format/block.h"
#include "format/state.h"

typedef struct tt_log_writer tt_log_writer;
typedef struct tt_log_stream tt_log_stream; /* One process's part of a log. */

typedef struct {
    /* Takes all the bytes, whole blocks each time, or returns false. */
    bool (*write)(void *context, const void *bytes, size_t len);
    void *context;
    const tt_compressor *compressor; /* NULL for zlib. */
} tt_log_sink;

/* Every call that returns bool is false once memory has run out or the sink has failed, and writes nothing more. */

/* Writes the file header. NULL on failure. */
tt_log_writer *tt_log_writer_new(tt_log_sink sink);
/* Writes a block that was made elsewhere, and says where. */
bool tt_log_writer_add(tt_log_writer *writer, const tt_block_header *header, const void *payload, uint64_t *offset);
/* For when all that was written is gone: begins another log, in which each stream restates its names and what is open.
 * `*gone` gets the number of events that the first log had. */
bool tt_log_writer_restart(tt_log_writer *writer, uint64_t *gone);
/* The lost events that the log counts, in all its streams. */
uint64_t tt_log_writer_lost(const tt_log_writer *writer);
/* Writes the index and the end mark. Close the streams first. */
bool tt_log_writer_finish(tt_log_writer *writer);
/* Writes nothing. Accepts NULL. */
void tt_log_writer_free(tt_log_writer *writer);

/* NULL when memory runs out. */
tt_log_stream *tt_log_stream_new(tt_log_writer *writer);
/* A later value for a key replaces the earlier. Keys that begin with "tt." are the format's own. */
bool tt_log_stream_meta(tt_log_stream *stream, tt_str key, tt_str value);
/* Copies what these events need from `names`, and every phase, and renumbers the events' sites and tracks in place.
 * This is the only call that reads `names`, which must be the same, perhaps grown, each time. It does no I/O. */
bool tt_log_stream_name(tt_log_stream *stream, const tt_names *names, tt_event *events, size_t count);
/* Writes pending names and metadata, then one block of at most TT_MAX_BLOCK_EVENTS named events (perhaps none), in
 * order of time; their order among equal times is kept. A block may overlap earlier ones in time. */
bool tt_log_stream_write(tt_log_stream *stream, const tt_event *events, size_t count, tt_clock clock);
/* As tt_log_stream_write, where events may have a `variant`, which is among `variants`. */
bool tt_log_stream_write_varying(tt_log_stream *stream, const tt_event *events, size_t count, tt_clock clock,
                                 const tt_interner *variants);
/* Writes one or more whole spans of the past, in nanoseconds, with the steps that they can belong to. */
bool tt_log_stream_write_late(tt_log_stream *stream, const tt_event *events, size_t count, tt_step_range steps);
/* In place of writing them: only follows what the events leave open. The next ones come after a checkpoint that says
 * so. */
bool tt_log_stream_skip(tt_log_stream *stream, const tt_event *events, size_t count, tt_clock clock);
/* Before skipping what a checkpoint of another log restates: nothing is open any more but spans. */
void tt_log_stream_forget(tt_log_stream *stream);
/* Records that the process ended in good order. */
bool tt_log_stream_close(tt_log_stream *stream);
/* Writes nothing. Accepts NULL. */
void tt_log_stream_free(tt_log_stream *stream);

#endif
