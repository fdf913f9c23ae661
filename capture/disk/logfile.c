#include "disk/logfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/vec.h"
#include "disk/room.h"

/* A program that was started without standard output must not print into its log. */
static int above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

/* tt_what_is_at holds the lock for a moment. Some network file systems have none; the log is written all the same. */
static int lock(int fd)
{
    enum { ATTEMPTS = 20 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return 0;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return EBUSY;
}

int tt_logfile_adopt(tt_logfile *file, int fd, const char *path, uint64_t size)
{
    fd = above_standard_streams(fd);
    if (fd < 0)
        return errno;
    struct stat identity;
    int error = fstat(fd, &identity) != 0 ? errno : 0;
    if (!error && S_ISREG(identity.st_mode))
        error = lock(fd);
    if (error) {
        close(fd);
        return error;
    }
    char absolute[PATH_MAX];
    if (!realpath(path, absolute))
        snprintf(absolute, sizeof absolute, "%s", path);
    memcpy(file->path, absolute, sizeof absolute);
    file->fd = fd;
    file->identity = identity;
    file->size = size;
    file->was_missing = false;
    size_t len = TT_MIN(size, sizeof file->tail);
    if (len && pread(fd, file->tail + sizeof file->tail - len, len, (off_t)(size - len)) < 0)
        memset(file->tail, 0, sizeof file->tail);
    return 0;
}

/* An ordinary file is also read, to copy it if it is deleted. */
static int create(tt_logfile *file, const char *path, int flags, mode_t mode)
{
    struct stat there;
    flags |= stat(path, &there) == 0 && !S_ISREG(there.st_mode) ? O_WRONLY : O_RDWR;
    int error = tt_logfile_adopt(file, open(path, O_CREAT | O_CLOEXEC | O_NOCTTY | flags, mode), path, 0);
    if (error || !tt_logfile_is_ordinary(file) || (fstat(file->fd, &there) == 0 && !there.st_size))
        return error;
    close(file->fd); /* Another has written it since it was looked at. */
    return EBUSY;
}

int tt_logfile_open(tt_logfile *file, const char *path)
{
    char target[PATH_MAX];
    file->earlier[0] = '\0';
    tt_existing_file existing = tt_what_is_at(path);
    if (existing == TT_LIVE_LOG || existing == TT_OTHER_FILE)
        return existing == TT_LIVE_LOG ? EBUSY : EEXIST;
    if (existing == TT_ENDED_LOG) {
        int error = realpath(path, target) ? tt_set_aside(target, file->earlier) : errno;
        if (error)
            return error;
    }
    int error = create(file, path, 0, 0666);
    if (error && file->earlier[0])
        tt_rename_to_new(file->earlier, target);
    return error;
}

int tt_logfile_open_new(tt_logfile *file, const char *path)
{
    struct stat there;
    file->earlier[0] = '\0';
    return create(file, path, stat(path, &there) == 0 && !S_ISREG(there.st_mode) ? 0 : O_EXCL, 0666);
}

static int create_spare(tt_logfile *file, const char *other, const char *folder, mode_t mode)
{
    int error = EEXIST;
    file->earlier[0] = '\0';
    for (unsigned attempt = 1; error == EEXIST; attempt++) {
        char path[PATH_MAX];
        error = tt_spare_name(other, folder, attempt, path) ? create(file, path, O_EXCL, mode) : ENAMETOOLONG;
    }
    return error;
}

int tt_logfile_open_beside(tt_logfile *file, const char *other)
{
    return create_spare(file, other, NULL, 0666);
}

int tt_logfile_open_spare(tt_logfile *file, const char *path, uint64_t size)
{
    char beside[PATH_MAX];
    tt_folder_of(path, beside);
    struct stat there;
    bool is_special = stat(path, &there) == 0 && !S_ISREG(there.st_mode);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *extension = strrchr(name, '.');
    if (!extension || strcmp(extension, ".bin") != 0)
        name = "logs.bin";
    /* The user did not choose the temporary folders, which others can read. */
    const struct {
        const char *folder;
        mode_t mode;
    } places[] = {{is_special ? NULL : beside, 0666}, {".", 0666}, {secure_getenv("TMPDIR"), 0600}, {"/tmp", 0600}};
    int error = ENOENT;
    for (size_t i = 0; error && i < TT_COUNT(places); i++) {
        if (!places[i].folder || !*places[i].folder)
            continue;
        error = create_spare(file, name, places[i].folder, places[i].mode);
        if (error)
            continue;
        if (tt_room_is_enough(file->fd, size))
            return 0;
        tt_logfile_undo(file);
        tt_logfile_close(file);
        error = ENOSPC;
    }
    return error;
}

const char *tt_logfile_strerror(int error)
{
    if (error == EBUSY)
        return "another process is writing it";
    return error == EEXIST ? "a file that is no log has that name" : strerror(error);
}

void tt_logfile_undo(const tt_logfile *file)
{
    if (file->earlier[0])
        rename(file->earlier, file->path);
    else if (tt_logfile_is_ordinary(file))
        unlink(file->path);
}

/* A program may close descriptors that are not its own, and then get the same number for a file that is. */
static bool still_ours(const tt_logfile *file)
{
    struct stat now;
    return fstat(file->fd, &now) == 0 && tt_is_same_file(&now, &file->identity);
}

static void count_written(tt_logfile *file, const char *bytes, size_t len)
{
    size_t fresh = TT_MIN(len, sizeof file->tail), old = sizeof file->tail - fresh;
    memmove(file->tail, file->tail + fresh, old);
    memcpy(file->tail + old, bytes + len - fresh, fresh);
    file->size += len;
}

int tt_logfile_write(tt_logfile *file, const void *bytes, size_t len)
{
    for (const char *at = bytes, *end = len ? at + len : at; at < end;) {
        if (!still_ours(file))
            return EBADF;
        ssize_t wrote = tt_logfile_is_ordinary(file) ? pwrite(file->fd, at, (size_t)(end - at), (off_t)file->size)
                                                     : write(file->fd, at, (size_t)(end - at));
        if (wrote > 0) {
            count_written(file, at, (size_t)wrote);
            at += wrote;
        } else if (wrote == 0 || errno != EINTR) {
            return wrote == 0 ? EIO : errno;
        }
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
