#include "disk/locate.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/vec.h"
#include "disk/names.h"
#include "disk/room.h"

static bool has_own_bytes(const tt_logfile *file)
{
    char tail[sizeof file->tail];
    size_t len = TT_MIN(file->size, sizeof tail);
    return pread(file->fd, tail, len, (off_t)(file->size - len)) == (ssize_t)len &&
           memcmp(tail, file->tail + sizeof tail - len, len) == 0;
}

bool tt_logfile_is_touched(const tt_logfile *file)
{
    struct stat now;
    return tt_logfile_is_ordinary(file) && fstat(file->fd, &now) == 0 && tt_is_same_file(&now, &file->identity) &&
           ((uint64_t)now.st_size != file->size || !has_own_bytes(file));
}

static bool is_at(const tt_logfile *file, const char *path)
{
    struct stat there;
    return lstat(path, &there) == 0 && tt_is_same_file(&there, &file->identity);
}

/* NFS gives a deleted file a hidden name for as long as it is open. */
static bool find_name(const tt_logfile *file, char name[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
    ssize_t len = readlink(link, name, PATH_MAX - 1);
    name[TT_MAX(len, 0)] = '\0';
    return len > 0 && is_at(file, name) && !strstr(name, "/.nfs");
}

static bool copy_bytes(const tt_logfile *from, tt_logfile *to, uint64_t size)
{
    enum { AT_ONCE = 1 << 20 };
    char *room = malloc(AT_ONCE);
    bool ok = room;
    while (ok && to->size < size) {
        ssize_t got = pread(from->fd, room, TT_MIN(size - to->size, AT_ONCE), (off_t)to->size);
        ok = got > 0 && tt_logfile_write(to, room, (size_t)got) == 0;
    }
    free(room);
    return ok;
}

/* Under its old name if that is free. No folder is made, since the job may be about to make it. */
static bool move_to_new_file(tt_logfile *file, uint64_t size)
{
    tt_logfile copy;
    struct stat there;
    bool has_old_name = lstat(file->path, &there) != 0 && tt_logfile_open_new(&copy, file->path) == 0;
    if (has_old_name && !tt_room_is_enough(copy.fd, size)) {
        tt_logfile_undo(&copy);
        tt_logfile_close(&copy);
        has_old_name = false;
    }
    if (!has_old_name && tt_logfile_open_spare(&copy, file->path, size) != 0)
        return false;
    if (!copy_bytes(file, &copy, size)) {
        tt_logfile_undo(&copy);
        tt_logfile_close(&copy);
        return false;
    }
    tt_logfile_close(file);
    *file = copy;
    return true;
}

static tt_log_place leave_to_other_writer(tt_logfile *file, const char *old, char line[TT_LOCATE_LINE_SIZE])
{
    if (has_own_bytes(file) && move_to_new_file(file, file->size)) {
        snprintf(line, TT_LOCATE_LINE_SIZE, "something else has written to %s, so the log is now %s", old, file->path);
        return TT_LOG_COPIED;
    }
    if (move_to_new_file(file, 0)) {
        snprintf(line, TT_LOCATE_LINE_SIZE, "something else has overwritten %s; the rest of the run goes to %s", old,
                 file->path);
    } else {
        snprintf(line, TT_LOCATE_LINE_SIZE, "something else has overwritten %s, and there is no place for another log",
                 old);
        tt_logfile_close(file);
        file->fd = -1;
    }
    return TT_LOG_OVERWRITTEN;
}

tt_log_place tt_logfile_locate(tt_logfile *file, bool at_once, char line[TT_LOCATE_LINE_SIZE])
{
    char old[PATH_MAX], name[PATH_MAX];
    memcpy(old, file->path, sizeof old);
    line[0] = '\0';
    if (tt_logfile_is_touched(file))
        return leave_to_other_writer(file, old, line);
    struct stat own;
    if (!tt_logfile_is_ordinary(file) || fstat(file->fd, &own) != 0 || !tt_is_same_file(&own, &file->identity))
        return TT_LOG_IN_PLACE;
    if (is_at(file, file->path)) {
        file->was_missing = false;
        return TT_LOG_IN_PLACE;
    }
    if (find_name(file, name)) {
        memcpy(file->path, name, sizeof name);
        file->was_missing = false;
        snprintf(line, TT_LOCATE_LINE_SIZE, "%s was moved, and the log is now %s", old, file->path);
        return TT_LOG_MOVED;
    }
    if ((file->was_missing || at_once) && move_to_new_file(file, file->size)) {
        snprintf(line, TT_LOCATE_LINE_SIZE, "%s was deleted or replaced while in use; the whole log is now %s", old,
                 file->path);
        return TT_LOG_COPIED;
    }
    file->was_missing = true;
    return TT_LOG_MISSING;
}

bool tt_logfile_move_to_spare(tt_logfile *file, char line[TT_LOCATE_LINE_SIZE])
{
    tt_logfile old = *file;
    bool had_name = is_at(file, file->path);
    if (!move_to_new_file(file, file->size))
        return false;
    if (had_name && is_at(&old, old.path))
        unlink(old.path);
    snprintf(line, TT_LOCATE_LINE_SIZE, "there is no room for the end of %s, so the log is now %s", old.path,
             file->path);
    return true;
}
