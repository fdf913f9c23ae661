/* The `tracetool` that a wheel puts among an environment's scripts. It starts the real command, which lies in the
 * package, wherever the installer has put that. A script in Python would add its start-up to every command, and would
 * change the signals and the locale that a recorded job inherits. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where packages lie below the scripts' parent: after pip's --target, in an environment, and after --home. */
static const char *const SITES[] = {".", "lib*/python3*/*-packages", "lib*/python"};

/* Pythons can share a prefix, each with a release of its own, so the version has to be this one's. */
#define METADATA "tracetool-" TT_VERSION ".dist-info"

static void escape_for_glob(const char *text, char *out)
{
    for (; *text; text++) {
        if (strchr("\\*?[", *text))
            *out++ = '\\';
        *out++ = *text;
    }
    *out = '\0';
}

int main(int argc, char **argv)
{
    (void)argc;
    char prefix[PATH_MAX], escaped[2 * PATH_MAX], path[3 * PATH_MAX];
    ssize_t len = readlink("/proc/self/exe", prefix, sizeof prefix - 1);
    if (len < 0) {
        fprintf(stderr, "tracetool: cannot find its package without /proc/self/exe: %s\n", strerror(errno));
        return 127;
    }
    prefix[len] = '\0';
    for (int level = 0; level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = '\0';
    escape_for_glob(prefix, escaped);

    for (size_t i = 0; i < sizeof SITES / sizeof *SITES; i++) {
        glob_t found;
        snprintf(path, sizeof path, "%s/%s/" METADATA, escaped, SITES[i]);
        if (glob(path, 0, NULL, &found) != 0)
            continue;
        int site_len = (int)(strlen(found.gl_pathv[0]) - strlen(METADATA));
        snprintf(path, sizeof path, "%.*stracetool/bin/tracetool", site_len, found.gl_pathv[0]);
        globfree(&found);
        execv(path, argv);
        fprintf(stderr, "tracetool: cannot run %s: %s\n", path, strerror(errno));
        return 126;
    }
    fprintf(stderr, "tracetool: its package is not under %s/; link to this file instead of copying it\n", prefix);
    return 127;
}
