#include "retention/live_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "disk/locate.h"
#include "disk/names.h"

void tt_live_file_measure(tt_live_file *file)
{
    file->room = tt_room_measure(file->log.fd, file->log.path, file->opts->sharers);
}

void tt_live_file_say(const tt_live_file *file, const char *format, ...)
{
    char line[TT_LOCATE_LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (file->opts->say)
        file->opts->say(file->opts->say_context, line);
}

tt_status tt_live_file_locate(tt_live_file *file, bool at_once, tt_error *err)
{
    char line[TT_LOCATE_LINE_SIZE];
    dev_t disk = file->log.identity.st_dev;
    tt_log_place place = tt_logfile_locate(&file->log, at_once, line);
    if (line[0])
        tt_live_file_say(file, "%s", line);
    if (file->log.fd >= 0 && file->log.identity.st_dev != disk)
        tt_live_file_measure(file);
    if (place != TT_LOG_OVERWRITTEN)
        return TT_OK;
    file->is_overwritten = file->log.fd >= 0;
    return tt_fail(err, TT_SYSTEM, "something else has overwritten it");
}

void tt_live_file_say_once_full(tt_live_file *file, const char *why)
{
    if (!file->has_been_full)
        tt_live_file_say(file, "cannot add to %s: %s; until it can be done, events are dropped and counted",
                         file->log.path, why);
    file->has_been_full = true;
}

bool tt_live_file_wait(tt_live_file *file, const char *why, unsigned fifths)
{
    const tt_keep_opts *opts = file->opts;
    for (; opts->is_ending && !opts->is_ending(opts->say_context); fifths--) {
        if (!fifths)
            return true;
        tt_live_file_say_once_full(file, why);
        if (opts->on_wait)
            opts->on_wait(opts->say_context);
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    }
    return false;
}

/* A larger log would hold up the end of the job for long. */
static bool move_to_spare(tt_live_file *file)
{
    char line[TT_LOCATE_LINE_SIZE];
    if (!file->opts->is_ending || file->log.size > UINT64_C(2) << 30 || !tt_logfile_move_to_spare(&file->log, line))
        return false;
    tt_live_file_say(file, "%s", line);
    tt_live_file_measure(file);
    return true;
}

void tt_live_file_await_room(tt_live_file *file, uint64_t bytes, uint64_t spared)
{
    while (tt_free_bytes(file->log.fd) < bytes + spared && tt_live_file_wait(file, TT_NO_ROOM, 1))
        continue;
    if (tt_free_bytes(file->log.fd) < bytes)
        move_to_spare(file);
}

tt_status tt_live_file_write(tt_live_file *file, const void *bytes, size_t len, tt_error *err)
{
    if (len)
        tt_live_file_await_room(file, len, file->room.reserve / 2);
    bool has_moved = false;
    for (size_t done = 0; done < len;) {
        if (tt_logfile_is_touched(&file->log))
            TT_TRY(tt_live_file_locate(file, true, err));
        uint64_t before = file->log.size;
        int error = tt_logfile_write(&file->log, (const char *)bytes + done, len - done);
        done += file->log.size - before;
        bool is_full = error == ENOSPC || error == EDQUOT;
        if (!error || (is_full && tt_live_file_wait(file, strerror(error), 1)))
            continue;
        if (!is_full || has_moved || !move_to_spare(file))
            return tt_fail(err, TT_SYSTEM, "%s", strerror(error));
        has_moved = true;
    }
    return TT_OK;
}

tt_status tt_live_file_draft(tt_live_file *file, tt_outfile *draft, tt_error *err)
{
    TT_TRY(tt_live_file_locate(file, true, err));
    return tt_outfile_open_successor(draft, file->log.path, err);
}

/* A log that has lost its name, and found no other, is not to take it back from a stranger. */
static bool publish(tt_live_file *file, tt_outfile *draft, tt_error *err)
{
    char *target = file->log.was_missing ? NULL : strdup(file->log.path);
    if (target) {
        free(draft->target);
        draft->target = target;
    }
    return tt_outfile_close(draft, target ? TT_OK : TT_SYSTEM, err) == TT_OK;
}

/* The kernel tells where an open file has been moved to only if it was opened by a name. */
static void reopen_by_name(tt_logfile *log)
{
    struct stat about;
    int fd = open(log->path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    if (fstat(fd, &about) == 0 && tt_is_same_file(&about, &log->identity) && dup3(fd, log->fd, O_CLOEXEC) >= 0)
        flock(log->fd, LOCK_EX | LOCK_NB);
    close(fd);
}

tt_status tt_live_file_replace(tt_live_file *file, tt_outfile *draft, uint64_t size, tt_error *err)
{
    TT_TRY(tt_live_file_locate(file, true, err));
    tt_logfile next;
    int error = tt_logfile_adopt(&next, fcntl(draft->fd, F_DUPFD_CLOEXEC, 0), file->log.path, size);
    if (error)
        return tt_fail(err, TT_SYSTEM, "%s", strerror(error));
    memcpy(next.path, file->log.path, sizeof next.path);
    /* If it cannot have the name, as on another disk, it is copied to a spare one like any log that has none. */
    bool has_name = publish(file, draft, err);
    tt_logfile_close(&file->log);
    file->log = next;
    if (!has_name)
        return tt_live_file_locate(file, true, err);
    reopen_by_name(&file->log);
    return TT_OK;
}
