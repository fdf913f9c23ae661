#include "record/adapters.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "message.h"

bool tt_find_adapter(const char *name, char path[PATH_MAX])
{
    char prefix[PATH_MAX];
    ssize_t len = readlink("/proc/self/exe", prefix, sizeof prefix - 1);
    prefix[len > 0 ? len : 0] = '\0';
    for (int level = 0; level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = '\0';
    return snprintf(path, PATH_MAX, "%s/lib/tracetool/%s", prefix, name) < PATH_MAX && access(path, R_OK) == 0;
}

static bool prepend(const char *variable, const char *path, const char *separators)
{
    if (strpbrk(path, separators)) {
        tt_sayf("%s cannot hold %s; install tracetool in a folder with a plainer name", variable, path);
        return false;
    }
    const char *old = getenv(variable);
    char *value;
    bool ok = asprintf(&value, "%s%s%s", path, old && *old ? ":" : "", old ? old : "") >= 0;
    if (ok) {
        ok = setenv(variable, value, 1) == 0;
        free(value);
    }
    if (!ok)
        tt_say("out of memory");
    return ok;
}

/* Each of these variables takes one library, and a profiler around us has the first claim. */
static void inject(const char *variable, const char *name, const char *what)
{
    char path[PATH_MAX];
    const char *taken = getenv(variable);
    if (!tt_find_adapter(name, path))
        return;
    if (taken && *taken && !strstr(taken, name))
        tt_sayf("%s is not recorded: %s gives it to %s", what, variable, taken);
    else
        setenv(variable, path, 1);
}

void tt_arrange_adapters(bool cuda, bool heap)
{
    char path[PATH_MAX];
    if (cuda)
        inject("CUDA_INJECTION64_PATH", TT_CUPTI_ADAPTER, "CUDA");
    inject("NVTX_INJECTION64_PATH", TT_NVTX_ADAPTER, "NVTX");
    /* gcc's AddressSanitizer refuses to start after another library. The adapter hands every call on to it. */
    if (heap && !tt_find_adapter(TT_MALLOC_ADAPTER, path))
        tt_sayf("--malloc needs %s, which is missing; build or install tracetool again", path);
    else if (heap && prepend("LD_PRELOAD", path, ": "))
        prepend("ASAN_OPTIONS", "verify_asan_link_order=0", "");
    if (tt_find_adapter(TT_PYTHON_MODULE, path) && tt_find_adapter(TT_PYTHON_FOLDER, path))
        prepend("PYTHONPATH", path, ":");
}
