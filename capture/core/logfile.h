/* The file that a capture writes. Each int result is 0 or an errno value. */
#ifndef TT_CORE_LOGFILE_H
#define TT_CORE_LOGFILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct {
    int fd;
    struct stat identity;
    char path[PATH_MAX];         /* Absolute, once it is open. */
    char earlier[PATH_MAX + 16]; /* Where the file that was there has gone, or empty. */
} tt_logfile;

/* Creates the file. One that is there is emptied, or with `set_aside` renamed: logs.bin.1, logs.bin.2 and so on. EBUSY,
 * leaving it as it is, if another capture is writing it. */
int tt_logfile_open(tt_logfile *file, const char *path, bool set_aside);
/* The same, but EEXIST if an ordinary file is there. */
int tt_logfile_open_new(tt_logfile *file, const char *path);
/* Removes it, and puts back what was set aside. It is still to be closed. */
void tt_logfile_undo(const tt_logfile *file);
/* Creates a new file for this process beside another's: logs.4711.bin beside logs.bin. */
int tt_logfile_open_beside(tt_logfile *file, const char *other);
/* The calling thread must block SIGPIPE and SIGXFSZ. */
int tt_logfile_write(tt_logfile *file, const void *bytes, size_t len);
int tt_logfile_close(tt_logfile *file);
/* In a forked child: lets go of the file, and leaves the parent its lock. */
void tt_logfile_abandon(tt_logfile *file);

#endif
