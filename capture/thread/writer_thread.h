/* The thread that drains the rings and writes the log. One caller at a time. Failures go to tt_failure_note. */
#ifndef TT_THREAD_WRITER_THREAD_H
#define TT_THREAD_WRITER_THREAD_H

#include "disk/logfile.h"

typedef struct tt_writer_thread tt_writer_thread;

/* Returns after the first write, or NULL if it could not be started. `file` must stay open until it has stopped.
 * `on_failure` runs on its thread if it gives up. With `narrow`, only some steps are wanted. */
tt_writer_thread *tt_writer_thread_start(tt_logfile *file, bool narrow, void (*on_failure)(void));
/* These two are false if the disk has stalled, and the wait was given up. They can then be called again. */

/* Returns once all earlier events are written, or cannot be. */
bool tt_writer_thread_flush(tt_writer_thread *self);
/* Writes what is left and the log's end, and frees the writer thread. */
bool tt_writer_thread_stop(tt_writer_thread *self);
/* For a signal handler, before the process dies: gives the writer thread, if there is one, a second to end the log. */
void tt_writer_thread_hurry(void);

/* Around a fork. The child does not have the thread, so there the writer thread is freed. */
void tt_writer_thread_before_fork(tt_writer_thread *self);
void tt_writer_thread_after_fork(tt_writer_thread *self, bool in_child);

#endif
