#include "record/adapters.h"

#include <dlfcn.h>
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

/* Each of these variables takes one library, and a profiler around us has the first claim. Returns that, or NULL. */
static const char *inject(const char *variable, const char *name, const char *path)
{
    const char *taken = getenv(variable);
    if (taken && *taken && !strstr(taken, name))
        return taken;
    setenv(variable, path, 1);
    return NULL;
}

/* Loading it starts nothing. */
bool tt_has_nvidia_driver(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY);
}

static void arrange_cuda(tt_recorder *recorder, bool is_wanted)
{
    char path[PATH_MAX], text[PATH_MAX + 256];
    const char *reason = NULL, *taken = NULL;
    if (!is_wanted)
        reason = "--no-cuda was given";
    else if (!tt_find_adapter(TT_CUPTI_ADAPTER, path))
        reason = "this tracetool was built without CUPTI's headers; install it with pip, which fetches them";
    else if ((taken = inject("CUDA_INJECTION64_PATH", TT_CUPTI_ADAPTER, path)))
        reason = "CUDA_INJECTION64_PATH gives them to ";
    if (!reason || !(taken || tt_has_nvidia_driver()))
        return;
    snprintf(text, sizeof text, "CUDA kernels, copies and calls are not recorded: %s%s", reason, taken ? taken : "");
    tt_recorder_notice(recorder, "cuda", text);
}

void tt_arrange_adapters(tt_recorder *recorder, bool cuda, bool heap)
{
    char path[PATH_MAX];
    const char *taken;
    arrange_cuda(recorder, cuda);
    if (tt_find_adapter(TT_NVTX_ADAPTER, path) && (taken = inject("NVTX_INJECTION64_PATH", TT_NVTX_ADAPTER, path)))
        tt_sayf("NVTX is not recorded: NVTX_INJECTION64_PATH gives it to %s", taken);
    /* gcc's AddressSanitizer refuses to start after another library. The adapter hands every call on to it. */
    if (heap && !tt_find_adapter(TT_MALLOC_ADAPTER, path))
        tt_sayf("--malloc needs %s, which is missing; build or install tracetool again", path);
    else if (heap && prepend("LD_PRELOAD", path, ": "))
        prepend("ASAN_OPTIONS", "verify_asan_link_order=0", "");
    if (tt_find_adapter(TT_PYTHON_MODULE, path) && tt_find_adapter(TT_PYTHON_FOLDER, path))
        prepend("PYTHONPATH", path, ":");
}
