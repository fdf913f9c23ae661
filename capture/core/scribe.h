/* The thread that drains the rings and writes the log. One caller at a time. Failures go to tt_failure_note. */
#ifndef TT_CORE_SCRIBE_H
#define TT_CORE_SCRIBE_H

#include "core/logfile.h"

typedef struct tt_scribe tt_scribe;

/* `file` must stay open until the scribe has stopped. `on_failure` runs on its thread if it gives up. NULL if it could
 * not be started. */
tt_scribe *tt_scribe_start(tt_logfile *file, void (*on_failure)(void));
/* Returns once all earlier events are written, or cannot be. */
void tt_scribe_flush(tt_scribe *scribe);
/* Writes what is left and the log's end, and frees the scribe. */
void tt_scribe_stop(tt_scribe *scribe);
/* In a forked child, which has the scribe's memory but not its thread. */
void tt_scribe_abandon(tt_scribe *scribe);

#endif
