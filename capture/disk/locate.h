/* Keeps hold of a log whose file is moved, deleted or written by another while it is being recorded. */
#ifndef TT_DISK_LOCATE_H
#define TT_DISK_LOCATE_H

#include "disk/logfile.h"

typedef enum {
    TT_LOG_IN_PLACE,
    TT_LOG_MOVED,       /* Its `path` has changed. */
    TT_LOG_MISSING,     /* It has no name, and is still written. */
    TT_LOG_COPIED,      /* It had lost its name, or another had added to it. It goes on in a copy. */
    TT_LOG_OVERWRITTEN, /* What it held is gone. The file is now a new, empty one, or closed if none could be made. */
} tt_log_place;

enum { TT_LOCATE_LINE_SIZE = 2 * PATH_MAX + 128 };

/* Whether another has changed the file's content. Ask before each write, and if so call the next. */
bool tt_logfile_is_touched(const tt_logfile *file);
/* Call it about once a second. A log gets a new name only when it has been missing twice, or `at_once`, so that a job
 * can clear its folder in peace. `line` gets what the user should hear, or is empty. */
tt_log_place tt_logfile_locate(tt_logfile *file, bool at_once, char line[TT_LOCATE_LINE_SIZE]);
/* Moves the log to a spare place that has room, if there is one. */
bool tt_logfile_move_to_spare(tt_logfile *file, char line[TT_LOCATE_LINE_SIZE]);

#endif
