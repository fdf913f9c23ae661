#include "disk/room.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/now.h"
#include "base/vec.h"
#include "disk/names.h"

/* Parts of the space that is free at the start: for all logs, for the reserve, and for a log when earlier ones have
 * taken the first. */
enum { LOGS_PART = 4, RESERVE_PART = 16, LEAST_PART = 1024 };
#define MOST_RESERVE (UINT64_C(16) << 30)
/* A folder may hold a data set of millions of files, on a slow server. */
#define MOST_SEARCH_NS INT64_C(250000000)

uint64_t tt_free_bytes(int fd)
{
    struct statvfs disk;
    uint64_t bytes;
    if (fstatvfs(fd, &disk) != 0 || !disk.f_blocks || __builtin_mul_overflow(disk.f_bavail, disk.f_frsize, &bytes))
        return TT_NO_LIMIT;
    return bytes;
}

/* The files are told by their content, but only those with a name like a log's, or like this one's, are opened. */
static uint64_t measure_other_logs(int fd, const char *path)
{
    char folder[PATH_MAX], other[2 * PATH_MAX];
    tt_folder_of(path, folder);
    struct stat own, about;
    DIR *list = fstat(fd, &own) == 0 ? opendir(folder) : NULL;
    if (!list)
        return 0;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    uint64_t bytes = 0;
    int64_t deadline = tt_monotonic_ns() + MOST_SEARCH_NS;
    for (const struct dirent *entry; (entry = readdir(list)) && tt_monotonic_ns() < deadline;) {
        if (!strstr(entry->d_name, ".bin") && strncmp(entry->d_name, name, strcspn(name, ".")) != 0)
            continue;
        snprintf(other, sizeof other, "%s/%s", folder, entry->d_name);
        if (lstat(other, &about) == 0 && S_ISREG(about.st_mode) && about.st_ino != own.st_ino &&
            tt_what_is_at(other) >= TT_ENDED_LOG)
            bytes += (uint64_t)about.st_size;
    }
    closedir(list);
    return bytes;
}

tt_room tt_room_measure(int fd, const char *path, uint64_t sharers)
{
    struct rlimit limit;
    tt_room room = {.share = TT_NO_LIMIT, .largest_file = TT_NO_LIMIT};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        room.largest_file = limit.rlim_cur;
    uint64_t available = tt_free_bytes(fd);
    if (available == TT_NO_LIMIT)
        return room;
    uint64_t earlier_logs = measure_other_logs(fd, path);
    room.reserve = TT_MIN(available / RESERVE_PART, MOST_RESERVE);
    room.share =
        TT_MAX(tt_saturating_sub(available / LOGS_PART, earlier_logs), available / LEAST_PART) / TT_MAX(sharers, 1);
    room.share = TT_MAX(room.share, TT_LEAST_ROOM);
    return room;
}

uint64_t tt_room_left(const tt_room *room, int fd, uint64_t size)
{
    uint64_t own = tt_saturating_sub(TT_MIN(room->share, room->largest_file), size), available = tt_free_bytes(fd);
    return TT_MIN(own, tt_saturating_sub(available, room->reserve));
}

bool tt_room_is_enough(int fd, uint64_t size)
{
    uint64_t available = tt_free_bytes(fd);
    return available / LOGS_PART >= TT_LEAST_ROOM && available / 2 >= size;
}
