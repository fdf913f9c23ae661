#include "ring/ancestors.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The line begins "PID (NAME) STATE PARENT", and the name may hold anything. */
int32_t tt_parent_of(int32_t pid)
{
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *rest = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    return rest && strlen(rest) > strlen(") S ") ? (int32_t)strtol(rest + strlen(") S "), NULL, 10) : 0;
}

tt_ancestors tt_ancestors_read(void)
{
    tt_ancestors ancestors = {{getppid()}};
    for (size_t i = 1; i < TT_MOST_ANCESTORS && ancestors.at[i - 1] > 1; i++)
        ancestors.at[i] = tt_parent_of(ancestors.at[i - 1]);
    return ancestors;
}
