/* The file that has a live log's name, and the room that it has on its disk. */
#ifndef TT_RETENTION_HOME_H
#define TT_RETENTION_HOME_H

#include <tracetool/keep.h>

#include "disk/logfile.h"
#include "disk/room.h"
#include "util/file.h"

typedef struct {
    tt_logfile log;
    tt_room room;
    const tt_keep_opts *opts;
    bool is_overwritten; /* What it held is gone, and `log` is a new, empty file. */
    bool has_been_full;
} tt_home;

/* Once `log` and `opts` are set. */
void tt_home_measure(tt_home *home);
void tt_home_say(const tt_home *home, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define TT_NO_ROOM "the rest of the disk is left to the job"
void tt_home_say_once_full(tt_home *home, const char *why);
/* Sleeps for so many fifths of a second, to try something again. False if the options do not allow it any longer. */
bool tt_home_wait(tt_home *home, const char *why, unsigned fifths);
/* Returns once `bytes` can be written and `spared` stay free. When it may wait no longer, it spares nothing, and moves
 * the log to another disk if even that is too little. */
void tt_home_await_room(tt_home *home, uint64_t bytes, uint64_t spared);

/* The next four fail if the log turns out to be overwritten. They may change its path and its descriptor. */

/* As tt_logfile_locate. */
tt_status tt_home_locate(tt_home *home, bool at_once, tt_error *err);
/* Appends. On a full disk it waits, if the options allow. */
tt_status tt_home_write(tt_home *home, const void *bytes, size_t len, tt_error *err);
/* Creates a file for tt_home_replace. */
tt_status tt_home_draft(tt_home *home, tt_outfile *draft, tt_error *err);
/* Makes the draft, which has `size` bytes, the log. It is closed on success. */
tt_status tt_home_replace(tt_home *home, tt_outfile *draft, uint64_t size, tt_error *err);

#endif
