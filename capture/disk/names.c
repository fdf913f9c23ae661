#include "disk/names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/block.h"

tt_existing_file tt_what_is_at(const char *path)
{
    struct stat there;
    if (stat(path, &there) != 0 || !S_ISREG(there.st_mode))
        return TT_NO_CONTENT;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return there.st_size ? TT_OTHER_FILE : TT_NO_CONTENT;
    char head[TT_LOG_MAGIC_SIZE];
    ssize_t got = read(fd, head, sizeof head);
    bool is_log = got == sizeof head && memcmp(head, TT_LOG_MAGIC, sizeof head) == 0;
    bool is_locked = (is_log || !got) && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(fd);
    if (is_locked)
        return TT_LIVE_LOG;
    if (is_log)
        return TT_ENDED_LOG;
    return got ? TT_OTHER_FILE : TT_NO_CONTENT;
}

/* Network file systems may lack the kind of renaming that never replaces. */
int tt_rename_to_new(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    struct stat there;
    if (lstat(to, &there) == 0)
        return EEXIST;
    return rename(from, to) == 0 ? 0 : errno;
}

int tt_set_aside(const char *path, char earlier[PATH_MAX])
{
    int error = EEXIST;
    for (unsigned number = 1; error == EEXIST; number++)
        error = snprintf(earlier, PATH_MAX, "%s.%u", path, number) < PATH_MAX ? tt_rename_to_new(path, earlier)
                                                                              : ENAMETOOLONG;
    if (error)
        earlier[0] = '\0';
    return error;
}

bool tt_spare_name(const char *path, const char *folder, unsigned attempt, char out[PATH_MAX])
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    const char *from = folder ? name : path, *extension = dot && dot > name ? dot : name + strlen(name);
    /* The name may be taken: process ids are reused, and exec keeps one. */
    char suffix[16] = "";
    if (attempt > 1)
        snprintf(suffix, sizeof suffix, "-%u", attempt);
    return snprintf(out, PATH_MAX, "%s%s%.*s.%d%s%s", folder ? folder : "", folder ? "/" : "", (int)(extension - from),
                    from, getpid(), suffix, extension) < PATH_MAX;
}

void tt_folder_of(const char *path, char out[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    snprintf(out, PATH_MAX, "%.*s", slash ? (int)(slash - path) + (slash == path) : 1, slash ? path : ".");
}
