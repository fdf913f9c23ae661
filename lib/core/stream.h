/* Events in order of time, a batch at a time: what every source gives and the model takes. */
#ifndef TT_CORE_STREAM_H
#define TT_CORE_STREAM_H

#include "format/event.h"
#include "util/error.h"
#include "util/pool.h"

/* About how many events make a batch: few enough to stay in the cache from one stage to the next. */
enum { TT_BATCH_EVENTS = 1024 };

/* After a jump or damage, a log restates what is open from a checkpoint, between these two events. */
enum { TT_EV_RESTATE = TT_EV_KINDS, TT_EV_RESTATED };
/* Marks the events between them, whose time is the checkpoint's; and the ends, with no length, that the model gives to
 * the spans that are no longer open then. */
enum { TT_IS_RESTATED = 1 << 7 };

typedef TT_VEC(tt_event) tt_event_vec;

/* Embed it first in the stream's own struct. */
typedef struct tt_stream {
    /* Appends the next events. Appending none is the end. */
    tt_status (*read)(struct tt_stream *stream, tt_event_vec *out, tt_error *err);
    void (*close)(struct tt_stream *stream);
} tt_stream;

static inline void tt_stream_close(tt_stream *stream)
{
    if (stream)
        stream->close(stream);
}

/* One stream from several, of which the earlier wins a tie. Takes the streams, and closes them on failure too. */
tt_status tt_stream_merge(tt_stream *const *streams, size_t count, tt_stream **out, tt_error *err);
/* Makes `*stream` one that is read ahead on the pool, so it must touch nothing that its reader does. Closes it on
 * failure. */
tt_status tt_stream_read_ahead(tt_stream **stream, tt_pool *pool, tt_error *err);

#endif
