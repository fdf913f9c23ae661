/* Whole reads and writes, temporary files, and output that appears only once it is complete. */
#ifndef TT_UTIL_FILE_H
#define TT_UTIL_FILE_H

#include "util/error.h"

/* `name` is for messages. A reader that has gone gives TT_CLOSED_PIPE, where SIGPIPE is ignored. */
tt_status tt_write_all(int fd, const char *name, const void *bytes, size_t len, tt_error *err);
/* `*got` is less than `len` only at the end of the file. */
tt_status tt_read_at(int fd, const char *name, uint64_t offset, void *bytes, size_t len, size_t *got, tt_error *err);

/* What messages call a file from tt_temp_open. */
#define TT_TEMP_NAME "a temporary file (TMPDIR says where they go)"
/* A private file with no name, gone once it is closed. */
tt_status tt_temp_open(int *fd, tt_error *err);

/* What an output does about a log that has its name. None but the last touches one that is being recorded. */
typedef enum { TT_SPARE_LOG, TT_SET_LOG_ASIDE, TT_REPLACE_LOG } tt_on_log;

typedef struct {
    int fd;
    const char *name; /* For messages. */
    char *target;     /* Where it will appear; NULL if it is written in place. */
    char *draft;      /* Its name until it is complete; NULL if it has none. */
    bool owned;
    tt_on_log on_log;
    tt_notes *notes; /* Told of a log that is set aside. */
} tt_outfile;

/* "-" is standard output. A device or a pipe is written in place. A log that is there is not replaced: that is an
 * error. Call tt_outfile_close only after TT_OK. */
tt_status tt_outfile_open(tt_outfile *file, const char *path, tt_error *err);
/* For an output that is a log: an earlier one is renamed, as a recording would have it. */
tt_status tt_outfile_open_log(tt_outfile *file, const char *path, tt_notes *notes, tt_error *err);
/* For the writer of a log: the file that is to take its place. It can also be read. */
tt_status tt_outfile_open_successor(tt_outfile *file, const char *path, tt_error *err);
/* Publishes the file if `so_far` is TT_OK, and otherwise discards it and returns `so_far`. */
tt_status tt_outfile_close(tt_outfile *file, tt_status so_far, tt_error *err);

#endif
