/* A queue of whole blocks, and the thread that alone takes them to the sink. So a stalled disk holds up nothing else.
 * The functions are for one other thread. */
#ifndef TT_RECORDER_WRITE_QUEUE_H
#define TT_RECORDER_WRITE_QUEUE_H

#include "recorder/sink.h"

typedef struct tt_write_queue tt_write_queue;

/* 0, and then it has the sink to close; or an errno value. The sink is tended at least every `pause_ns`. */
int tt_write_queue_open(tt_sink sink, size_t limit, long pause_ns, tt_write_queue **out);
/* Never waits, and takes blocks beyond the limit too: those that a log cannot do without. False when memory runs out.
 */
bool tt_write_queue_put(tt_write_queue *queue, const void *bytes, size_t len);
/* In the queue, and in the sink. Once false, it stays so until half the room is free, so that gaps are few. */
bool tt_write_queue_has_room(tt_write_queue *queue);
/* Blocks wait for this, or until they make a large write. Returns how many bytes have been put. */
uint64_t tt_write_queue_send(tt_write_queue *queue);
/* Sends the rest, and has the sink closed. */
void tt_write_queue_finish(tt_write_queue *queue);

typedef struct {
    uint64_t written;
    const char *failure; /* Why the sink failed, or NULL. */
    bool is_finished;
    uint64_t size; /* The log's final size, once is_finished. */
    tt_sink_state sink;
} tt_write_queue_state;

/* Readable when the state has changed since it was last asked for. */
int tt_write_queue_fd(const tt_write_queue *queue);
tt_write_queue_state tt_write_queue_get_state(tt_write_queue *queue);
/* After tt_write_queue_finish. Waits for that. */
void tt_write_queue_free(tt_write_queue *queue);

#endif
