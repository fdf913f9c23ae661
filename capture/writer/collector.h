/* Carries one process's events from its rings into its stream of a log. It runs on that process's own writer thread, or
 * in a recorder. */
#ifndef TT_WRITER_COLLECTOR_H
#define TT_WRITER_COLLECTOR_H

#include "writer/block_builder.h"
#include "writer/orders.h"

/* A block is written when it is full or this old: the more iterations it holds, the better it compresses. */
#define TT_BLOCK_AGE_NS INT64_C(900000000)

typedef struct tt_collector tt_collector;

/* `start` is from before the first event. With `narrow`, nothing is wanted until the process says so. NULL when memory
 * runs out. */
tt_collector *tt_collector_new(tt_collector_source source, tt_log_writer *writer, tt_timeline start, bool narrow);
/* For a process that serves another's steps, such as a data loader's worker: until it has steps of its own, it is
 * recorded when the leader is. Run the leader first, to the same watermark. `leader` may be NULL, and must outlive the
 * next run. */
void tt_collector_follow(tt_collector *collector, const tt_collector *leader);

/* Gathers the events before `watermark`, a tt_ticks_boundary from before the rings were last looked for, and writes the
 * blocks that fill; with `all`, also the last one. False when memory runs out or the writer fails. */
bool tt_collector_run(tt_collector *collector, int64_t watermark, bool all);

/* Between runs, or after the last: counts events that never reached a ring. */
bool tt_collector_lose(tt_collector *collector, uint64_t events);
/* After the last run: takes back the open step, which had nothing when its process was terminated. */
bool tt_collector_cancel_open_step(tt_collector *collector);
/* After the last run: writes the count of what was dropped, room or not. */
bool tt_collector_finish(tt_collector *collector);
/* Between runs. It takes effect between steps, or at once where there have been none. */
bool tt_collector_obey(tt_collector *collector, tt_order order);
tt_orders tt_collector_orders(const tt_collector *collector);

tt_log_stream *tt_collector_stream(const tt_collector *collector);

typedef struct {
    uint64_t kinds; /* A bit for each kind of event that was written. */
    uint64_t ops, steps;
    uint64_t unwanted_steps; /* How many stretches of steps were left out. */
    uint64_t dropped;        /* Events, for want of room. */
    bool in_step, has_steps;
} tt_collector_counts;

tt_collector_counts tt_collector_count(const tt_collector *collector);
/* Writes nothing. Accepts NULL. */
void tt_collector_free(tt_collector *collector);

#endif
