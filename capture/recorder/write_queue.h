/* A queue of whole blocks, and the thread that alone takes them to the sink. So a stalled disk holds up nothing else.
 * The functions are for one other thread. */
#ifndef TT_RECORDER_WRITE_QUEUE_H
#define TT_RECORDER_WRITE_QUEUE_H

#include "recorder/sink.h"

typedef struct tt_outlet tt_outlet;

/* 0, and then it has the sink to close; or an errno value. The sink is tended at least every `pause_ns`. */
int tt_outlet_open(tt_sink sink, size_t limit, long pause_ns, tt_outlet **out);
/* Never waits, and takes blocks beyond the limit too: those that a log cannot do without. False when memory runs out.
 */
bool tt_outlet_put(tt_outlet *outlet, const void *bytes, size_t len);
/* In the queue, and in the sink. Once false, it stays so until half the room is free, so that gaps are few. */
bool tt_outlet_has_room(tt_outlet *outlet);
/* Blocks wait for this, or until they make a large write. Returns how many bytes have been put. */
uint64_t tt_outlet_send(tt_outlet *outlet);
/* Sends the rest, and has the sink closed. */
void tt_outlet_finish(tt_outlet *outlet);

typedef struct {
    uint64_t written;
    const char *failure; /* Or NULL. */
    bool is_finished;
    uint64_t size; /* Of the log, once it is. */
    tt_sink_state sink;
} tt_outlet_state;

/* Readable when the state has changed since it was last asked for. */
int tt_outlet_fd(const tt_outlet *outlet);
tt_outlet_state tt_outlet_look(tt_outlet *outlet);
/* After tt_outlet_finish. Waits for that. */
void tt_outlet_free(tt_outlet *outlet);

#endif
