/* Capture that is asked for by environment variables. */
#ifndef TT_THREAD_ENVIRONMENT_H
#define TT_THREAD_ENVIRONMENT_H

#include <tracetool/capture.h>

#include "ring/wire.h"

/* False if none is asked for, or after tt_failure_note if a value makes no sense. Under a recorder, the path is NULL.
 */
bool tt_environment_read(tt_capture_opts *opts, tt_wire_address *recorder);
/* Whether a process that this one descends from has claimed the log. */
bool tt_environment_is_claimed(const char *path);
/* Tells the programs that this one starts, wherever they run and however long they live, that the log is taken. */
void tt_environment_claim(const char *absolute_path);

#endif
