#include "adapters/cupti/library.h"

#include <glob.h>
#include <link.h>
#include <stdio.h>

#include "adapters/cupti/bind.h"
#include "base/vec.h"

/* The releases whose records decode.c is known to read. */
enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, OLDEST_VERSION = 18, TOO_NEW_VERSION = 140000 };

typedef struct {
    const char *stem;
    char path[PATH_MAX];
} object_search;

/* Wheels rename their copies, as libcupti-1a2b3c4d.so.12. */
static int match_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    object_search *search = data;
    const char *slash = strrchr(object->dlpi_name, '/');
    size_t len = strlen(search->stem);
    if (!slash || strncmp(slash, search->stem, len) != 0 || (slash[len] != '.' && slash[len] != '-'))
        return 0;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

static void *open_loaded(void)
{
    object_search cupti = {.stem = "/libcupti"};
    return dl_iterate_phdr(match_object, &cupti) ? dlopen(cupti.path, RTLD_LAZY) : NULL;
}

static void *open_in(tt_str root, const char *const *folders, const char *file)
{
    void *library = NULL;
    for (; root.len && !library && *folders; folders++) {
        char pattern[PATH_MAX + 128];
        glob_t found;
        snprintf(pattern, sizeof pattern, "%.*s/%s/%s", (int)root.len, root.at, *folders, file);
        if (glob(pattern, 0, NULL, &found) == 0)
            library = dlopen(found.gl_pathv[0], RTLD_LAZY);
        globfree(&found);
    }
    return library;
}

/* `root` is a toolkit or a Python environment. */
static void *open_under(const char *root, const char *file)
{
    static const char *const folders[] = {
        "lib64", "lib", "extras/CUPTI/lib64", "../cuda_cupti/lib", "lib/python3*/site-packages/nvidia/*/lib", NULL};
    return root ? open_in(tt_cstr(root), folders, file) : NULL;
}

/* A later `import torch` binds to whichever copy of that name is loaded, and fails if that is older than its own. */
static void *open_interpreters(const char *file)
{
    /* pip's, a wheel's own, and conda's. */
    static const char *const folders[] = {"nvidia/*/lib", "torch/lib", "torch/../../..", NULL};
    const char *path = dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? secure_getenv("TRACETOOL_PYTHON_PATH") : NULL;
    void *library = NULL;
    for (size_t len; path && *path && !library; path += len + (path[len] == ':')) {
        len = strcspn(path, ":");
        library = open_in((tt_str){path, len}, folders, file);
    }
    return library;
}

static void *open_beside_runtime(const char *file)
{
    object_search runtime = {.stem = "/libcudart"};
    if (!dl_iterate_phdr(match_object, &runtime))
        return NULL;
    char *name = strrchr(runtime.path, '/');
    if (name)
        memcpy(name, "/..", sizeof "/..");
    return open_under(runtime.path, file);
}

static void *open_installed(const char *file)
{
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
    void *library = NULL;
    for (size_t i = 0; !library && i < TT_COUNT(variables); i++)
        library = open_under(secure_getenv(variables[i]), file);
    if (!library)
        library = dlopen(file, RTLD_LAZY);
    return library ? library : open_under("/usr/local/cuda*", file);
}

/* A CUPTI does not work with a driver of an earlier major release. */
static void *open_newest(void *(*open_file)(const char *file), const tt_driver *driver)
{
    void *library = NULL;
    for (int major = TT_MIN(driver->major, NEWEST_MAJOR); !library && major >= OLDEST_MAJOR; major--) {
        char file[32];
        snprintf(file, sizeof file, "libcupti.so.%d", major);
        library = open_file(file);
    }
    return library;
}

/* The process's own copy comes first, since two copies would compete for the driver. */
static void *open_library(const tt_driver *driver, tt_why *why)
{
    void *library = open_loaded();
    const char *chosen = secure_getenv("TRACETOOL_CUPTI");
    if (library)
        return library;
    if (chosen && *chosen) {
        library = dlopen(chosen, RTLD_LAZY);
        if (!library)
            snprintf(why->text, sizeof why->text, "TRACETOOL_CUPTI cannot be loaded: %s", dlerror());
    } else if (driver->major < OLDEST_MAJOR) {
        snprintf(why->text, sizeof why->text, "the driver is for CUDA %d.%d; install one for CUDA %d or later",
                 driver->major, driver->minor, OLDEST_MAJOR);
    } else if (!(library = open_newest(open_interpreters, driver)) &&
               !(library = open_newest(open_beside_runtime, driver)) &&
               !(library = open_newest(open_installed, driver))) {
        snprintf(why->text, sizeof why->text,
                 "CUPTI was not found; install the CUDA Toolkit or 'pip install nvidia-cuda-cupti%s', or set "
                 "TRACETOOL_CUPTI to the path of libcupti.so",
                 driver->major == OLDEST_MAJOR ? "-cu12" : "");
    }
    return library;
}

static bool bind_functions(tt_cupti *c, void *library)
{
    c->switch_runtime_call = (tt_cupti_call_switch *)dlsym(library, "cuptiActivityEnableRuntimeApi");
    c->switch_driver_call = (tt_cupti_call_switch *)dlsym(library, "cuptiActivityEnableDriverApi");
    c->record_unready_polls = (__typeof__(c->record_unready_polls))dlsym(library, "cuptiActivityEnableAllSyncRecords");
    c->count_kinds = (__typeof__(c->count_kinds))dlsym(library, "cuptiActivityGetEnabledKinds");
    (void)TT_BIND(c->switch_callback, library, cuptiEnableCallback);
    (void)TT_BIND(c->node_id, library, cuptiGetGraphNodeId);
    return TT_BIND(c->get_version, library, cuptiGetVersion) &&
           TT_BIND(c->result_name, library, cuptiGetResultString) && TT_BIND(c->subscribe, library, cuptiSubscribe) &&
           TT_BIND(c->unsubscribe, library, cuptiUnsubscribe) && TT_BIND(c->call_name, library, cuptiGetCallbackName) &&
           TT_BIND(c->timestamp, library, cuptiGetTimestamp) &&
           TT_BIND(c->set_thread_ids, library, cuptiSetThreadIdType) &&
           TT_BIND(c->register_callbacks, library, cuptiActivityRegisterCallbacks) &&
           TT_BIND(c->enable, library, cuptiActivityEnable) && TT_BIND(c->disable, library, cuptiActivityDisable) &&
           TT_BIND(c->flush, library, cuptiActivityFlushAll) &&
           TT_BIND(c->next_record, library, cuptiActivityGetNextRecord) &&
           TT_BIND(c->get_attribute, library, cuptiActivityGetAttribute) &&
           TT_BIND(c->set_attribute, library, cuptiActivitySetAttribute) &&
           TT_BIND(c->take_dropped, library, cuptiActivityGetNumDroppedRecords);
}

/* By its name, since a CUPTI that cannot use the driver may crash in any function, as 13.2 does without one. Some files
 * have a year in place of the release. */
static bool is_newer_than_driver(const char *path, const tt_driver *driver)
{
    const char *suffix = strstr(basename(path), ".so.");
    long major = suffix ? strtol(suffix + strlen(".so."), NULL, 10) : 0;
    return major > driver->major && major < 2000;
}

bool tt_cupti_load(tt_cupti *c, const tt_driver *driver, tt_why *why)
{
    void *library = open_library(driver, why);
    struct link_map *object;
    if (!library)
        return false;
    snprintf(c->path, sizeof c->path, "%s", dlinfo(library, RTLD_DI_LINKMAP, &object) ? "CUPTI" : object->l_name);
    if (!bind_functions(c, library))
        snprintf(why->text, sizeof why->text, "%s lacks CUPTI's activity API", c->path);
    else if (is_newer_than_driver(c->path, driver) || c->get_version(&c->version) != CUPTI_SUCCESS)
        snprintf(why->text, sizeof why->text, "%s does not work with a driver for CUDA %d.%d; update the driver",
                 c->path, driver->major, driver->minor);
    else if (c->version < OLDEST_VERSION || c->version >= TOO_NEW_VERSION)
        snprintf(why->text, sizeof why->text, "%s has CUPTI API version %u; tracetool reads those of CUDA %d and %d",
                 c->path, c->version, OLDEST_MAJOR, NEWEST_MAJOR);
    else
        return true;
    return false;
}

bool tt_cupti_did(const tt_cupti *c, CUptiResult result, const char *action, tt_why *why)
{
    const char *name = NULL;
    if (result == CUPTI_SUCCESS)
        return true;
    c->result_name(result, &name);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        snprintf(why->text, sizeof why->text, "another profiler or debugger is using CUPTI, which serves only one");
    else
        snprintf(why->text, sizeof why->text, "%s could not %s: %s%s", c->path, action, name ? name : "unknown error",
                 result == CUPTI_ERROR_NOT_INITIALIZED ? "; the driver may be too old for it" : "");
    return false;
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details)
{
    (void)data, (void)domain, (void)id, (void)details;
}

/* Activity needs no subscription, and keeping one would lock out a profiler that the program starts later. */
bool tt_cupti_is_free(const tt_cupti *c, tt_why *why)
{
    CUpti_SubscriberHandle subscriber;
    return tt_cupti_did(c, c->subscribe(&subscriber, ignore, NULL), "start", why) &&
           tt_cupti_did(c, c->unsubscribe(subscriber), "start", why);
}

bool tt_cupti_is_idle(const tt_cupti *c, tt_why *why)
{
    uint32_t count = 0;
    return !c->count_kinds || c->count_kinds(NULL, NULL, NULL, &count) != CUPTI_SUCCESS || !count ||
           tt_cupti_did(c, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, "start", why);
}
