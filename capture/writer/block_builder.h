/* The far end of a feed: it gathers the events that are to be kept, gives them their clock and their names, and
 * writes them as blocks. */
#ifndef TT_WRITER_BLOCK_BUILDER_H
#define TT_WRITER_BLOCK_BUILDER_H

#include "ring/ticks.h"
#include "writer/late.h"
#include "writer/name_table.h"

/* Where a feed finds the rings and the names of its process. */
typedef struct {
    void *owner;
    /* NULL past the last. Rings are only ever appended. */
    tt_ring *(*ring_at)(void *owner, size_t index, uint64_t *capacity);
    /* The ledger, with every name that the events read so far use. If `context` is given, it gets the ledger's string
     * ids. NULL, with no `release` to follow, when memory runs out. */
    tt_ledger *(*hold)(void *owner, tt_ring_context *context);
    void (*release)(void *owner);
    /* Unless it is NULL: while it is false, blocks are dropped, and their events counted as lost. */
    bool (*has_room)(void *owner);
    int64_t resolution; /* Unless 0, times are rounded down to so many nanoseconds. */
} tt_feed_source;

typedef struct {
    tt_feed_source source;
    tt_log_stream *stream;
    tt_timeline timeline;
    uint64_t metadata_revision;
    uint64_t kinds, ops, dropped; /* As in tt_feed_tally. */
    tt_late late;
    tt_interner variants; /* The texts of the events in hand, and of earlier ones. */
    size_t count;
    tt_event block[TT_MAX_BLOCK_EVENTS]; /* Touched only as far as it is used. */
} tt_spool;

/* The source's `hold` and `release`. */
static inline tt_ledger *tt_spool_hold(const tt_spool *spool, tt_ring_context *context)
{
    return spool->source.hold(spool->source.owner, context);
}

static inline void tt_spool_release(const tt_spool *spool)
{
    spool->source.release(spool->source.owner);
}

/* Writes the events and the late spans gathered so far; later ones will have no tick before `until`. It adds the
 * block's clock to `history`, and may leave a count of losses for the next block. `gate` is as for tt_late_settle.
 * False when memory runs out or the writer fails. */
bool tt_spool_write(tt_spool *spool, int64_t until, tt_history *history, const tt_history *gate);

#endif
