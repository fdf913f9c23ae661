/* From events to totals, by the very passes that answer from events. */
#ifndef TT_TOTALS_DIGEST_H
#define TT_TOTALS_DIGEST_H

#include "totals/range.h"

/* A counter that asks for so many of the next steps to keep their events. */
#define TT_KEEP_COUNTER "tracetool.keep"

typedef struct {
    int64_t time, steps;
} tt_keep_request;

/* Zero-initialised means empty. */
typedef struct {
    tt_range range;
    tt_range singles; /* Only texts and cells, which belong to the steps of `range`. Parts of steps have none. */
    TT_VEC(tt_keep_request) requests;
} tt_digest;

/* `earlier` is how many steps the process had before the window. Free the digest whatever the outcome. */
tt_status tt_digest_window(tt_trace *trace, tt_window window, uint64_t earlier, tt_digest *digest, tt_error *err);
void tt_digest_free(tt_digest *digest);

#endif
