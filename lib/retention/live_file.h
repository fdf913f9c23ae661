/* The file that has a live log's name, and the room that it has on its disk. */
#ifndef TT_RETENTION_LIVE_FILE_H
#define TT_RETENTION_LIVE_FILE_H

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
} tt_live_file;

/* Once `log` and `opts` are set. */
void tt_live_file_measure(tt_live_file *file);
void tt_live_file_say(const tt_live_file *file, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define TT_NO_ROOM "the rest of the disk is left to the job"
void tt_live_file_say_once_full(tt_live_file *file, const char *why);
/* Sleeps for so many fifths of a second, to try something again. False if the options do not allow it any longer. */
bool tt_live_file_wait(tt_live_file *file, const char *why, unsigned fifths);
/* Returns once `bytes` can be written and `spared` stay free. When it may wait no longer, it spares nothing, and moves
 * the log to another disk if even that is too little. */
void tt_live_file_await_room(tt_live_file *file, uint64_t bytes, uint64_t spared);

/* The next four fail if the log turns out to be overwritten. They may change its path and its descriptor. */

/* As tt_logfile_locate. */
tt_status tt_live_file_locate(tt_live_file *file, bool at_once, tt_error *err);
/* Appends. On a full disk it waits, if the options allow. */
tt_status tt_live_file_write(tt_live_file *file, const void *bytes, size_t len, tt_error *err);
/* Creates a file for tt_live_file_replace. */
tt_status tt_live_file_draft(tt_live_file *file, tt_outfile *draft, tt_error *err);
/* Makes the draft, which has `size` bytes, the log. It is closed on success. */
tt_status tt_live_file_replace(tt_live_file *file, tt_outfile *draft, uint64_t size, tt_error *err);

#endif
