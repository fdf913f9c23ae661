#include "record/strays.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "record/adapters.h"
#include "ring/ancestors.h"
#include "ring/wire.h"

#define MS INT64_C(1000000)
/* By then an interpreter that has the package installed has found the recorder by itself. */
#define GRACE_NS (1000 * MS)

/* As much of it as fits, with two NULs after it. */
static tt_str read_about(pid_t pid, const char *what, char *room, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, what);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, room, size - 2);
    if (fd >= 0)
        close(fd);
    size_t len = (size_t)TT_MAX(got, 0);
    room[len] = room[len + 1] = '\0';
    return (tt_str){room, len};
}

static bool is_python(pid_t pid)
{
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", (int)pid);
    ssize_t len = readlink(link, path, sizeof path - 1);
    path[TT_MAX(len, 0)] = '\0';
    const char *name = strrchr(path, '/');
    return name && (tt_str_starts(tt_cstr(name), TT_STR("/python")) || tt_str_starts(tt_cstr(name), TT_STR("/pypy")));
}

static bool is_of_job(pid_t pid)
{
    for (int generation = 0; generation < TT_MOST_ANCESTORS && pid > 1; generation++)
        if ((pid = tt_parent_of(pid)) == getpid())
            return true;
    return false;
}

/* Python's own options end at the script, -c or -m. Gives those of 'I', 'E' and 'S' that come first, or 0. */
static char isolating_option(const char *words)
{
    for (const char *word = words + strlen(words) + 1; *word == '-'; word += strlen(word) + 1) {
        const char *letter = word[1] == '-' ? "" : word + 1 + strcspn(word + 1, "IEScmWX");
        if (*letter == 'c' || *letter == 'm')
            return 0;
        if (*letter && *letter != 'W' && *letter != 'X')
            return *letter;
        if (*letter && !letter[1])
            word += strlen(word) + 1;
    }
    return 0;
}

static const char *variable_in(tt_str environment, const char *name)
{
    for (const char *at = environment.at; at < environment.at + environment.len; at += strlen(at) + 1)
        if (tt_str_starts(tt_cstr(at), tt_cstr(name)) && at[strlen(name)] == '=')
            return at + strlen(name) + 1;
    return NULL;
}

/* NULL if nothing is in its way. */
static const char *why_unrecorded(pid_t pid)
{
    static char room[1 << 20];
    char folder[PATH_MAX];
    char option = isolating_option(read_about(pid, "cmdline", room, PATH_MAX).at);
    tt_str environment = read_about(pid, "environ", room, sizeof room);
    /* A process that sets its title writes over its environment. */
    if (!memchr(environment.at, '=', environment.len) && environment.len)
        return NULL;
    const char *path = variable_in(environment, "PYTHONPATH");
    if (!variable_in(environment, TT_WIRE_VARIABLE))
        return "a Python process is not recorded, because its environment was cleared, as by env -i or sudo; put "
               "'tracetool record' after that";
    if (option == 'S')
        return "a Python process is not recorded, because it runs with -S; leave that out";
    if (option)
        return "a Python process is not recorded, because it runs with -I or -E, which ignore PYTHONPATH; leave that "
               "out, or pip install tracetool for that Python";
    if (tt_find_adapter(TT_PYTHON_FOLDER, folder) && !(path && strstr(path, folder)))
        return "a Python process is not recorded, because the job has replaced PYTHONPATH; add to it, as in "
               "PYTHONPATH=.:$PYTHONPATH, or pip install tracetool for that Python";
    return NULL;
}

static void look(tt_strays *s, tt_recorder *recorder, int64_t now)
{
    DIR *list = opendir("/proc");
    if (!list)
        return;
    size_t old = s->seen.len;
    for (const struct dirent *entry; (entry = readdir(list));) {
        tt_stray stray = {(pid_t)strtol(entry->d_name, NULL, 10), now};
        if (!stray.pid || tt_recorder_knows(recorder, stray.pid) || !is_python(stray.pid) || !is_of_job(stray.pid))
            continue;
        const char *cause = why_unrecorded(stray.pid);
        for (size_t i = 0; i < old; i++)
            if (s->seen.at[i].pid == stray.pid)
                stray.since = s->seen.at[i].since;
        if (!cause || !TT_PUSH(s->seen, stray))
            continue;
        s->cause = cause;
        if (now - stray.since >= GRACE_NS)
            tt_recorder_notice(recorder, "python_not_reached", cause);
    }
    closedir(list);
    if (old) {
        s->seen.len -= old;
        memmove(s->seen.at, s->seen.at + old, s->seen.len * sizeof *s->seen.at);
    }
}

/* Often at first, and then ever less, and never for more than a small part of the time. */
int tt_strays_look(tt_strays *s, tt_recorder *recorder)
{
    enum { TIME_PART = 200 };
    int64_t now = tt_monotonic_ns();
    if (!s->started) {
        s->started = now;
        s->next_look = now + 5 * MS;
    }
    if (now >= s->next_look) {
        look(s, recorder, now);
        int64_t age = now - s->started, cost = tt_monotonic_ns() - now;
        int64_t pause = s->seen.len ? GRACE_NS / 4 : TT_MIN(age / 4 + 5 * MS, 5000 * MS);
        s->next_look = now + TT_MAX(pause, age < GRACE_NS / 10 ? 4 * cost : TIME_PART * cost);
    }
    return (int)((s->next_look - now) / MS) + 1;
}

void tt_strays_free(tt_strays *s)
{
    free(s->seen.at);
}
