/* A collector's last stage: it gathers the events that are to be kept, gives them their clock and their names, and
 * writes them as blocks. */
#ifndef TT_WRITER_BLOCK_BUILDER_H
#define TT_WRITER_BLOCK_BUILDER_H

#include "ring/ticks.h"
#include "writer/late.h"
#include "writer/name_table.h"

/* Where a collector finds the rings and the names of its process. */
typedef struct {
    void *owner;
    /* NULL past the last. Rings are only ever appended. */
    tt_ring *(*ring_at)(void *owner, size_t index, uint64_t *capacity);
    /* The name table, with every name that the events read so far use. If `context` is given, it gets the name table's
     * string ids. NULL, with no `release` to follow, when memory runs out. */
    tt_name_table *(*hold)(void *owner, tt_ring_context *context);
    void (*release)(void *owner);
    /* Unless it is NULL: while it is false, blocks are dropped, and their events counted as lost. */
    bool (*has_room)(void *owner);
    int64_t resolution; /* Unless 0, times are rounded down to so many nanoseconds. */
} tt_collector_source;

typedef struct {
    tt_collector_source source;
    tt_log_stream *stream;
    tt_timeline timeline;
    uint64_t metadata_revision;
    uint64_t kinds, ops, dropped; /* Counted for tt_collector_counts. */
    tt_late late;
    tt_interner variants; /* The texts of the events in hand, and of earlier ones. */
    size_t count;
    tt_event block[TT_MAX_BLOCK_EVENTS]; /* Touched only as far as it is used. */
} tt_block_builder;

/* The source's `hold` and `release`. */
static inline tt_name_table *tt_block_builder_hold(const tt_block_builder *builder, tt_ring_context *context)
{
    return builder->source.hold(builder->source.owner, context);
}

static inline void tt_block_builder_release(const tt_block_builder *builder)
{
    builder->source.release(builder->source.owner);
}

/* Writes the events and the late spans gathered so far; later ones will have no tick before `until`. It adds the
 * block's clock to `history`, and may leave a count of losses for the next block. `gate` is as for tt_late_settle.
 * False when memory runs out or the writer fails. */
bool tt_block_builder_write(tt_block_builder *builder, int64_t until, tt_history *history, const tt_history *gate);

#endif
