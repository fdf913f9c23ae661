/* The file that a capture writes. Each int result is 0 or an errno value. */
#ifndef TT_DISK_LOGFILE_H
#define TT_DISK_LOGFILE_H

#include <stdint.h>
#include <sys/stat.h>

#include "disk/names.h"

enum { TT_LOGFILE_TAIL = 32 };

typedef struct {
    int fd;
    struct stat identity;
    char path[PATH_MAX];        /* Absolute, once it is open. */
    char earlier[PATH_MAX];     /* Where the log that had its name has gone, or empty. */
    uint64_t size;              /* What has been written. */
    char tail[TT_LOGFILE_TAIL]; /* The last bytes written, by which another's writing shows. */
    bool was_missing;           /* The file had no name when it was last looked for. */
} tt_logfile;

/* Creates the file. A log that is there is set aside. It leaves anything else as it is: EBUSY for a log that a capture
 * is writing, and EEXIST for another file. */
int tt_logfile_open(tt_logfile *file, const char *path);
/* As tt_logfile_open, but EEXIST if any ordinary file is there. */
int tt_logfile_open_new(tt_logfile *file, const char *path);
/* Creates a new file for this process beside another's: logs.4711.bin beside logs.bin. */
int tt_logfile_open_beside(tt_logfile *file, const char *other);
/* For a log that cannot be made at `path`: a new file beside that, in the working folder or in the temporary one,
 * whichever first has room for `size` bytes. */
int tt_logfile_open_spare(tt_logfile *file, const char *path, uint64_t size);
/* Takes over an open file, and locks it. Its next write comes after `size` bytes. On failure `fd` is closed. */
int tt_logfile_adopt(tt_logfile *file, int fd, const char *path, uint64_t size);
/* Why a log could not be made at its name, for an error of tt_logfile_open. */
const char *tt_logfile_strerror(int error);
/* Removes it, and puts back what was set aside. It is still to be closed. */
void tt_logfile_undo(const tt_logfile *file);

static inline bool tt_logfile_is_ordinary(const tt_logfile *file)
{
    return S_ISREG(file->identity.st_mode);
}

/* After a failure, `size` has what was written. The calling thread must block SIGPIPE and SIGXFSZ. */
int tt_logfile_write(tt_logfile *file, const void *bytes, size_t len);
int tt_logfile_close(tt_logfile *file);
/* Lets go of the file, and leaves the lock to a parent or to another descriptor. */
void tt_logfile_abandon(tt_logfile *file);

#endif
