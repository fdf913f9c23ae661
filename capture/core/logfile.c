#include "core/logfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* A program that was started without standard output must not print into its log. */
static int above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static int take_over(tt_logfile *file, const char *path)
{
    if (fstat(file->fd, &file->identity) != 0)
        return errno;
    if (!realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    if (!S_ISREG(file->identity.st_mode))
        return 0;
    /* Some network file systems have no locks; the log is written all the same. */
    if (flock(file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return EBUSY;
    return ftruncate(file->fd, 0) == 0 ? 0 : errno;
}

static int create(tt_logfile *file, const char *path, int flags)
{
    file->fd = above_standard_streams(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | flags, 0666));
    if (file->fd < 0)
        return errno;
    int error = take_over(file, path);
    if (error)
        close(file->fd);
    return error;
}

/* Network file systems may lack the kind of renaming that never replaces. */
static int rename_to_new(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    struct stat there;
    return lstat(to, &there) == 0 ? EEXIST : rename(from, to) == 0 ? 0 : errno;
}

static int move_aside(tt_logfile *file, const char *path)
{
    struct stat old;
    if (stat(path, &old) != 0 || !S_ISREG(old.st_mode) || !old.st_size || !realpath(path, file->path))
        return 0;
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    int error = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK ? EBUSY : EEXIST;
    for (unsigned number = 1; error == EEXIST; number++) {
        snprintf(file->earlier, sizeof file->earlier, "%s.%u", file->path, number);
        error = rename_to_new(file->path, file->earlier);
    }
    if (fd >= 0)
        close(fd);
    if (error)
        file->earlier[0] = '\0';
    return error;
}

int tt_logfile_open(tt_logfile *file, const char *path, bool set_aside)
{
    file->earlier[0] = '\0';
    int error = set_aside ? move_aside(file, path) : 0;
    if (!error && (error = create(file, path, 0)) && file->earlier[0])
        rename_to_new(file->earlier, file->path);
    return error;
}

int tt_logfile_open_new(tt_logfile *file, const char *path)
{
    struct stat there;
    file->earlier[0] = '\0';
    return create(file, path, stat(path, &there) == 0 && !S_ISREG(there.st_mode) ? 0 : O_EXCL);
}

void tt_logfile_undo(const tt_logfile *file)
{
    if (file->earlier[0])
        rename(file->earlier, file->path);
    else if (S_ISREG(file->identity.st_mode))
        unlink(file->path);
}

int tt_logfile_open_beside(tt_logfile *file, const char *other)
{
    const char *slash = strrchr(other, '/'), *name = slash ? slash + 1 : other, *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : name + strlen(name);
    /* The name may be taken: process ids are reused, and exec keeps one. */
    int error = EEXIST;
    for (unsigned attempt = 1; error == EEXIST; attempt++) {
        char path[PATH_MAX], suffix[16] = "";
        if (attempt > 1)
            snprintf(suffix, sizeof suffix, "-%u", attempt);
        int len =
            snprintf(path, sizeof path, "%.*s.%d%s%s", (int)(extension - other), other, getpid(), suffix, extension);
        error = (size_t)len < sizeof path ? create(file, path, O_EXCL) : ENAMETOOLONG;
    }
    return error;
}

/* A program may close descriptors that are not its own, and then get the same number for a file that is. */
static bool still_ours(const tt_logfile *file)
{
    struct stat now;
    return fstat(file->fd, &now) == 0 && now.st_dev == file->identity.st_dev && now.st_ino == file->identity.st_ino;
}

int tt_logfile_write(tt_logfile *file, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        if (!still_ours(file))
            return EBADF;
        ssize_t wrote = write(file->fd, (const char *)bytes + done, len - done);
        if (wrote > 0)
            done += (size_t)wrote;
        else if (wrote == 0 || errno != EINTR)
            return wrote == 0 ? EIO : errno;
    }
    return 0;
}

int tt_logfile_close(tt_logfile *file)
{
    if (!still_ours(file))
        return EBADF;
    flock(file->fd, LOCK_UN); /* A child that has only just been forked would keep the lock alive. */
    return close(file->fd) == 0 || errno == EINTR ? 0 : errno;
}

void tt_logfile_abandon(tt_logfile *file)
{
    if (still_ours(file))
        close(file->fd);
}
