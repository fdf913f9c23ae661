#include "command.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __sanitizer_set_report_fd(void *fd) __attribute__((weak));

typedef struct {
    int fd, original, file;
    tt_buf text;
} diversion;

static void divert(diversion *d)
{
    if (!d->file) {
        d->original = dup(d->fd);
        d->file = memfd_create("diverted", 0);
    }
    if (ftruncate(d->file, 0) != 0 || lseek(d->file, 0, SEEK_SET) != 0 || dup2(d->file, d->fd) < 0)
        abort();
}

static tt_str collect(diversion *d)
{
    size_t len = (size_t)lseek(d->file, 0, SEEK_END);
    char *text = tt_buf_room(&d->text, len);
    if (!text || pread(d->file, text, len, 0) != (ssize_t)len || dup2(d->original, d->fd) < 0)
        abort();
    text[len] = '\0';
    return (tt_str){text, len};
}

outcome run_command(int (*entry)(int argc, char **argv), const char *words)
{
    static diversion out = {.fd = STDOUT_FILENO}, said = {.fd = STDERR_FILENO};
    char line[1024], *rest = line, *argv[32] = {"tracetool"};
    int argc = 1;
    snprintf(line, sizeof line, "%s", words);
    while (rest && argc + 1 < (int)TT_COUNT(argv))
        argv[argc++] = strsep(&rest, "\t");
    fflush(stdout);
    divert(&out);
    divert(&said);
    if (__sanitizer_set_report_fd)                                 /* Its reports go to the real standard output. */
        __sanitizer_set_report_fd((void *)(intptr_t)out.original); // NOLINT(performance-no-int-to-ptr)
    int status = entry(argc, argv);
    fflush(stdout);
    return (outcome){status, collect(&out), collect(&said)};
}
