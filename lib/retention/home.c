#include "retention/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "disk/locate.h"
#include "disk/names.h"

void tt_home_measure(tt_home *home)
{
    home->room = tt_room_measure(home->log.fd, home->log.path, home->opts->sharers);
}

void tt_home_say(const tt_home *home, const char *format, ...)
{
    char line[TT_LOCATE_LINE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (home->opts->say)
        home->opts->say(home->opts->say_context, line);
}

tt_status tt_home_locate(tt_home *home, bool at_once, tt_error *err)
{
    char line[TT_LOCATE_LINE_SIZE];
    dev_t disk = home->log.identity.st_dev;
    tt_log_place place = tt_logfile_locate(&home->log, at_once, line);
    if (line[0])
        tt_home_say(home, "%s", line);
    if (home->log.fd >= 0 && home->log.identity.st_dev != disk)
        tt_home_measure(home);
    if (place != TT_LOG_OVERWRITTEN)
        return TT_OK;
    home->is_overwritten = home->log.fd >= 0;
    return tt_fail(err, TT_SYSTEM, "something else has overwritten it");
}

void tt_home_say_once_full(tt_home *home, const char *why)
{
    if (!home->has_been_full)
        tt_home_say(home, "cannot add to %s: %s; until it can be done, events are dropped and counted", home->log.path,
                    why);
    home->has_been_full = true;
}

bool tt_home_wait(tt_home *home, const char *why, unsigned fifths)
{
    const tt_keep_opts *opts = home->opts;
    for (; opts->is_ending && !opts->is_ending(opts->say_context); fifths--) {
        if (!fifths)
            return true;
        tt_home_say_once_full(home, why);
        if (opts->on_wait)
            opts->on_wait(opts->say_context);
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    }
    return false;
}

/* A larger log would hold up the end of the job for long. */
static bool evacuate(tt_home *home)
{
    char line[TT_LOCATE_LINE_SIZE];
    if (!home->opts->is_ending || home->log.size > UINT64_C(2) << 30 || !tt_logfile_evacuate(&home->log, line))
        return false;
    tt_home_say(home, "%s", line);
    tt_home_measure(home);
    return true;
}

void tt_home_await_room(tt_home *home, uint64_t bytes, uint64_t spared)
{
    while (tt_free_bytes(home->log.fd) < bytes + spared && tt_home_wait(home, TT_NO_ROOM, 1))
        continue;
    if (tt_free_bytes(home->log.fd) < bytes)
        evacuate(home);
}

tt_status tt_home_write(tt_home *home, const void *bytes, size_t len, tt_error *err)
{
    if (len)
        tt_home_await_room(home, len, home->room.reserve / 2);
    bool has_moved = false;
    for (size_t done = 0; done < len;) {
        if (tt_logfile_is_touched(&home->log))
            TT_TRY(tt_home_locate(home, true, err));
        uint64_t before = home->log.size;
        int error = tt_logfile_write(&home->log, (const char *)bytes + done, len - done);
        done += home->log.size - before;
        bool is_full = error == ENOSPC || error == EDQUOT;
        if (error &&
            !(is_full && (tt_home_wait(home, strerror(error), 1) || (!has_moved && (has_moved = evacuate(home))))))
            return tt_fail(err, TT_SYSTEM, "%s", strerror(error));
    }
    return TT_OK;
}

tt_status tt_home_draft(tt_home *home, tt_outfile *draft, tt_error *err)
{
    TT_TRY(tt_home_locate(home, true, err));
    return tt_outfile_open_successor(draft, home->log.path, err);
}

/* A log that has lost its name, and found no other, is not to take it back from a stranger. */
static bool publish(tt_home *home, tt_outfile *draft, tt_error *err)
{
    char *target = home->log.was_missing ? NULL : strdup(home->log.path);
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

tt_status tt_home_replace(tt_home *home, tt_outfile *draft, uint64_t size, tt_error *err)
{
    TT_TRY(tt_home_locate(home, true, err));
    tt_logfile next;
    int error = tt_logfile_adopt(&next, fcntl(draft->fd, F_DUPFD_CLOEXEC, 0), home->log.path, size);
    if (error)
        return tt_fail(err, TT_SYSTEM, "%s", strerror(error));
    memcpy(next.path, home->log.path, sizeof next.path);
    /* If it cannot have the name, as on another disk, it is copied to a spare one like any log that has none. */
    bool has_name = publish(home, draft, err);
    tt_logfile_close(&home->log);
    home->log = next;
    if (!has_name)
        return tt_home_locate(home, true, err);
    reopen_by_name(&home->log);
    return TT_OK;
}
