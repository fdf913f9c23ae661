#include "recorder/place.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "disk/room.h"
#include "recorder/remote.h"

/* Some network file systems have no locks. */
static bool is_being_recorded(const char *path)
{
    enum { TIMEOUT_MS = 1000 };
    tt_remote_answer answer;
    struct stat there;
    return stat(path, &there) == 0 && S_ISREG(there.st_mode) &&
           tt_remote_ask(path, (tt_order){.verb = TT_ORDER_STATUS}, TIMEOUT_MS, &answer) == 0;
}

static int open_as_asked(const tt_recorder_opts *opts, tt_logfile *file, const char **path)
{
    *path = opts->path;
    int error = opts->spare_path ? tt_logfile_open_new(file, *path) : EEXIST;
    if (error == EEXIST) {
        if (opts->spare_path)
            *path = opts->spare_path;
        error = is_being_recorded(*path) ? EBUSY : tt_logfile_open(file, *path);
    }
    if (error || !tt_logfile_is_ordinary(file) || tt_free_bytes(file->fd) >= 2 * TT_LEAST_ROOM)
        return error;
    tt_logfile_undo(file);
    tt_logfile_close(file);
    return ENOSPC;
}

const char *tt_place_log(const tt_recorder_opts *opts, tt_logfile *file)
{
    char line[2 * PATH_MAX + 256];
    const char *path;
    int error = open_as_asked(opts, file, &path);
    if (!error)
        return path;
    bool has_spare = tt_logfile_open_spare(file, path, 0) == 0;
    snprintf(line, sizeof line, "cannot create %s: %s; %s%s", path, tt_logfile_strerror(error),
             has_spare ? "the log is " : "there is no other place for the log either", has_spare ? file->path : "");
    opts->say(line);
    if (!has_spare)
        file->fd = -1;
    return has_spare ? file->path : NULL;
}

static bool succeeded(int error, char reason[TT_SINK_REASON_SIZE])
{
    if (error)
        snprintf(reason, TT_SINK_REASON_SIZE, "%s", strerror(error));
    return !error;
}

static bool write_file(void *file, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE])
{
    return succeeded(tt_logfile_write(file, bytes, len), reason);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other sinks change it */
static bool close_file(void *file, uint64_t *size, char reason[TT_SINK_REASON_SIZE])
{
    (void)size;
    return succeeded(tt_logfile_close(file), reason);
}

tt_sink tt_plain_sink(tt_logfile *file)
{
    return (tt_sink){.write = write_file, .close = close_file, .context = file};
}
