#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "disk/names.h"
#include "util/text.h"

enum { LINK_LIMIT = 40, FD_PATH_SIZE = 32 };

static const char *advice(int cause)
{
    switch (cause) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return "; make room, or write to another disk";
    case EACCES:
    case EPERM:
    case EROFS:
        return "; choose a place that you may write to";
    case ENOENT:
    case ENOTDIR:
        return "; create its folder first";
    case EISDIR:
        return "; name a file inside it";
    default:
        return "";
    }
}

/* Words the failure in errno. */
static tt_status cannot(const char *verb, const char *name, tt_error *err)
{
    int cause = errno;
    tt_status status = cause == EPIPE ? TT_CLOSED_PIPE : cause == ENOMEM ? TT_NO_MEMORY : TT_SYSTEM;
    return tt_fail(err, status, "cannot %s %s: %s%s", verb, name, strerror(cause), advice(cause));
}

tt_status tt_write_all(int fd, const char *name, const void *bytes, size_t len, tt_error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, len - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN) /* Another program that shares the descriptor made it non-blocking. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return cannot("write", name, err);
    }
    return TT_OK;
}

tt_status tt_read_at(int fd, const char *name, uint64_t offset, void *bytes, size_t len, size_t *got, tt_error *err)
{
    for (*got = 0; *got < len;) {
        uint64_t at = offset + *got;
        ssize_t more = pread(fd, (char *)bytes + *got, len - *got, (off_t)at);
        if (more == 0)
            break;
        if (more > 0)
            *got += (size_t)more;
        else if (errno != EINTR)
            return tt_fail(err, TT_SYSTEM, "cannot read %s at byte %llu: %s", name, (unsigned long long)at,
                           strerror(errno));
    }
    return TT_OK;
}

tt_status tt_temp_open(int *fd, tt_error *err)
{
    const char *folder = secure_getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    *fd = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    char path[PATH_MAX];
    if (*fd < 0 && snprintf(path, sizeof path, "%s/tracetool-XXXXXX", folder) < PATH_MAX) {
        *fd = mkostemp(path, O_CLOEXEC);
        if (*fd >= 0)
            unlink(path);
    }
    if (*fd < 0)
        return tt_fail(err, TT_SYSTEM, "cannot create a temporary file in %s: %s; set TMPDIR to another folder", folder,
                       strerror(errno));
    return TT_OK;
}

/* The path of `name` in the folder that holds `path`, or NULL. */
static char *beside(const char *path, const char *name)
{
    const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
    char *joined;
    return asprintf(&joined, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name) < 0 ? NULL : joined;
}

/* The descriptor that a path such as /dev/fd/1 stands for, or -1. */
static int descriptor_named(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < TT_COUNT(folders); i++) {
        if (!tt_str_starts(tt_cstr(path), tt_cstr(folders[i])))
            continue;
        char *end;
        long fd = strtol(path + strlen(folders[i]), &end, 10);
        if (!*end && end[-1] != '/' && fd >= 0 && fd <= INT_MAX)
            return (int)fd;
    }
    return -1;
}

/* Where a write to `path` would land, whether or not a file is there yet. NULL, with errno set, on failure. */
static char *follow_links(const char *path)
{
    char *at = strdup(path), link[PATH_MAX];
    for (int hops = 0; at && descriptor_named(at) < 0; hops++) {
        ssize_t len = readlink(at, link, sizeof link - 1);
        if (len < 0)
            break;
        link[len] = '\0';
        errno = ELOOP;
        char *next = hops < LINK_LIMIT ? beside(at, link) : NULL;
        free(at);
        at = next;
    }
    return at;
}

/* The name through which an unnamed file can be linked into a folder. */
static const char *fd_path(int fd, char path[FD_PATH_SIZE])
{
    snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

static bool link_as(const tt_outfile *file, const char *path)
{
    char self[FD_PATH_SIZE];
    return linkat(AT_FDCWD, fd_path(file->fd, self), AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Gives the file a hidden name beside its target, and creates it there if it is not open yet. */
static bool name_draft(tt_outfile *file)
{
    for (unsigned attempt = 0;; attempt++) {
        char name[64];
        snprintf(name, sizeof name, ".tracetool-%d-%u.part", (int)getpid(), attempt);
        char *draft = beside(file->target, name);
        if (!draft)
            return false;
        bool unnamed = file->fd >= 0;
        if (!unnamed)
            file->fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (unnamed ? link_as(file, draft) : file->fd >= 0) {
            file->draft = draft;
            return true;
        }
        free(draft);
        if (errno != EEXIST)
            return false;
    }
}

/* A file with no name leaves nothing behind when the process is killed, but NFS has none, and naming it takes /proc. */
static bool open_draft(tt_outfile *file)
{
    char *folder = beside(file->target, "."), self[FD_PATH_SIZE];
    if (!folder)
        return false;
    file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    free(folder);
    if (file->fd >= 0 && access(fd_path(file->fd, self), F_OK) != 0) {
        close(file->fd);
        file->fd = -1;
    }
    return file->fd >= 0 || name_draft(file);
}

/* As with a shell's `>`, a file that is there must be writable, and keeps its permissions. */
static bool open_target(tt_outfile *file)
{
    struct stat old;
    if (stat(file->target, &old) != 0)
        return errno == ENOENT && file->target[0] && open_draft(file);
    if (!S_ISREG(old.st_mode)) {
        file->fd = open(file->target, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        free(file->target);
        file->target = NULL;
        return file->fd >= 0;
    }
    if (faccessat(AT_FDCWD, file->target, W_OK, AT_EACCESS) != 0 || !open_draft(file))
        return false;
    fchmod(file->fd, old.st_mode & 0777); /* Fails only where the file system has no permissions. */
    return true;
}

static bool is_named_like_packed_log(const char *path)
{
    tt_str name = tt_cstr(basename(path));
    return tt_str_has(name, ".bin.") && (tt_cut_compression(&name) || tt_cut_suffix(&name, ".xz"));
}

/* Also at the last moment, since a recording may have begun while the output was made. */
static tt_status respect_log(const tt_outfile *file, bool is_final, tt_error *err)
{
    char earlier[PATH_MAX];
    tt_existing_file there = file->on_log == TT_REPLACE_LOG ? TT_NO_CONTENT : tt_what_is_at(file->target);
    if (there == TT_LIVE_LOG)
        return tt_fail(err, TT_SYSTEM, "%s is a log that is being recorded; name another output", file->name);
    if (there != TT_ENDED_LOG && !(there == TT_OTHER_FILE && is_named_like_packed_log(file->target)))
        return TT_OK;
    if (file->on_log == TT_SPARE_LOG)
        return tt_fail(err, TT_SYSTEM, "%s is a log, which no output replaces; name another output, or remove it first",
                       file->name);
    if (is_final && (errno = tt_set_aside(file->target, earlier)))
        return cannot("rename", file->name, err);
    if (is_final)
        tt_note(file->notes, TT_NOTE_REMARK, "the earlier %s is now %s", file->name, earlier);
    return TT_OK;
}

static tt_status open_output(tt_outfile *file, const char *path, tt_on_log on_log, tt_notes *notes, tt_error *err)
{
    if (strcmp(path, "-") == 0) {
        *file = (tt_outfile){.fd = STDOUT_FILENO, .name = "standard output"};
        return TT_OK;
    }
    *file = (tt_outfile){.fd = -1, .name = path, .on_log = on_log, .notes = notes};
    char *target = follow_links(path);
    if (!target)
        return cannot("create", path, err);
    /* Opening /dev/stdout anew would lose its position, and replacing the file behind it what `>>` has put there. */
    file->fd = descriptor_named(target);
    if (file->fd >= 0) {
        free(target);
        return TT_OK;
    }
    file->target = target;
    tt_status status = respect_log(file, false, err);
    if (status == TT_OK && !(file->owned = open_target(file)))
        status = cannot("create", path, err);
    return status == TT_OK ? TT_OK : tt_outfile_close(file, status, err);
}

tt_status tt_outfile_open(tt_outfile *file, const char *path, tt_error *err)
{
    return open_output(file, path, TT_SPARE_LOG, NULL, err);
}

tt_status tt_outfile_open_log(tt_outfile *file, const char *path, tt_notes *notes, tt_error *err)
{
    return open_output(file, path, TT_SET_LOG_ASIDE, notes, err);
}

tt_status tt_outfile_open_successor(tt_outfile *file, const char *path, tt_error *err)
{
    return open_output(file, path, TT_REPLACE_LOG, NULL, err);
}

tt_status tt_outfile_close(tt_outfile *file, tt_status so_far, tt_error *err)
{
    tt_status status = so_far;
    if (status == TT_OK && file->target)
        status = respect_log(file, true, err);
    /* A link cannot replace a file; a rename can. */
    if (status == TT_OK && file->target && !file->draft && !link_as(file, file->target) &&
        !(errno == EEXIST && name_draft(file)))
        status = cannot("create", file->name, err);
    /* NFS reports a full disk as late as this. */
    if (file->owned && close(file->fd) != 0 && status == TT_OK)
        status = cannot("write", file->name, err);
    if (status == TT_OK && file->draft && rename(file->draft, file->target) != 0)
        status = cannot("create", file->name, err);
    if (status != TT_OK && file->draft)
        unlink(file->draft);
    free(file->target);
    free(file->draft);
    *file = (tt_outfile){.fd = -1};
    return status;
}
