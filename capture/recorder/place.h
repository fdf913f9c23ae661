/* Finds a place for a recorder's log: the one that was asked for, or else a spare one. */
#ifndef TT_RECORDER_PLACE_H
#define TT_RECORDER_PLACE_H

#include "disk/logfile.h"
#include "recorder/recorder.h"

/* Creates the log, and gives the name by which the user knows it. NULL after saying why there can be none. */
const char *tt_place_log(const tt_recorder_opts *opts, tt_logfile *file);
/* For a pipe or a device. Closing it closes the file. */
tt_sink tt_plain_sink(tt_logfile *file);

#endif
