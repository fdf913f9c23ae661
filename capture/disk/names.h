/* What is at a log's name, and the names that logs get instead. Each int result is 0 or an errno value. */
#ifndef TT_DISK_NAMES_H
#define TT_DISK_NAMES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef enum {
    TT_NO_CONTENT, /* No file, an empty one, a pipe or a device. */
    TT_OTHER_FILE, /* Also one that cannot be read. */
    TT_ENDED_LOG,
    TT_LIVE_LOG, /* A capture has locked it. */
} tt_existing_file;

tt_existing_file tt_what_is_at(const char *path);

static inline bool tt_is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Renames a file, but never over another: that is EEXIST. */
int tt_rename_to_new(const char *from, const char *to);
/* Renames logs.bin to logs.bin.1, or the first such name that is free. */
int tt_set_aside(const char *path, char earlier[PATH_MAX]);

/* logs.4711.bin for logs.bin and this process, and from the second attempt on logs.4711-2.bin. It is in `folder`, or
 * with NULL beside `path`. False if it is too long. */
bool tt_spare_name(const char *path, const char *folder, unsigned attempt, char out[PATH_MAX]);
/* The folder that holds `path`. */
void tt_folder_of(const char *path, char out[PATH_MAX]);

#endif
