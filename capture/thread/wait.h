/* How long a thread of the program waits for whoever takes its events: a recorder, or the process's own writer. */
#ifndef TT_THREAD_WAIT_H
#define TT_THREAD_WAIT_H

#include <tracetool/capture.h>

#include "ring/heartbeat.h"

/* The longest wait for a writer that shows no sign of life, and the longest after one such. */
#define TT_FIRST_WAIT_NS INT64_C(5000000000)
#define TT_LATER_WAIT_NS INT64_C(200000000)
/* How long to sleep before asking again. */
#define TT_WAIT_SLICE_NS INT64_C(50000000)

/* Zero-initialised means that it has not begun. */
typedef struct {
    bool is_for_disk; /* The program has asked for it, so it waits in full even if it would rather drop events. */
    uint64_t beats;
    int64_t waited_ns, asked_at;
} tt_wait;

void tt_set_full_policy(tt_when_full when_full);
tt_when_full tt_full_policy(void);
/* Whether to sleep for another slice. Call it between tt_enter and tt_leave. */
bool tt_wait_goes_on(tt_wait *wait, tt_heartbeat *heartbeat);

#endif
