#include "adapters/cupti/calls.h"

#include <cupti_driver_cbid.h>
#include <stdatomic.h>
#include <stdio.h>
#include <tracetool/adapter.h>

#include "base/vec.h"

enum { CALL_IDS = 2048 }; /* CUDA 13 has fewer than half as many. */

/* How the names begin of calls that only read or set a value on the host. Frameworks make several for every launch. */
static const char *const noise[] = {"cudaGetDevice",
                                    "cudaSetDevice",
                                    "cudaGetLastError",
                                    "cudaPeekAtLastError",
                                    "cudaDeviceGet",
                                    "cudaDriverGet",
                                    "cudaRuntimeGet",
                                    "cudaGetDriverEntryPoint",
                                    "cudaFuncGet",
                                    "cudaOccupancy",
                                    "cudaPointerGet",
                                    "cudaStreamIsCapturing",
                                    "cudaStreamGet",
                                    "cudaEventCreate",
                                    "cudaEventDestroy",
                                    "cudaThreadExchangeStreamCaptureMode",
                                    "cuDeviceGet",
                                    "cuDeviceTotalMem",
                                    "cuDriverGet",
                                    "cuDevicePrimaryCtxGetState",
                                    "cuCtxGet",
                                    "cuCtxSetCurrent",
                                    "cuCtxPushCurrent",
                                    "cuCtxPopCurrent",
                                    "cuFuncGet",
                                    "cuKernelGet",
                                    "cuOccupancy",
                                    "cuPointerGet",
                                    "cuStreamGet",
                                    "cuStreamIsCapturing",
                                    "cuGetProcAddress",
                                    "cuThreadExchangeStreamCaptureMode",
                                    "cuEventCreate",
                                    "cuEventDestroy",
                                    "cuModuleGetLoadingMode",
                                    "__cudaGet",
                                    "__cudaRegister",
                                    "__cudaPushCallConfiguration",
                                    "__cudaPopCallConfiguration"};

enum { RUNTIME, DRIVER, APIS };

static struct {
    const tt_cupti *cupti;
    atomic_bool is_light;
    struct chosen_call {
        uint16_t api, id;
    } chosen[APIS * CALL_IDS];
    size_t chosen_count;
} calls;

static bool is_noise(const char *name)
{
    for (size_t i = 0; i < TT_COUNT(noise); i++)
        if (tt_str_starts(tt_cstr(name), tt_cstr(noise[i])))
            return true;
    return strstr(name, "EventQuery") || strstr(name, "StreamQuery"); /* Allocators and NCCL's watchdog poll. */
}

/* With the edges of a graph's capture, between which launches make no work. */
static bool launches(const char *name)
{
    if (strstr(name, "Graph"))
        return strstr(name, "GraphLaunch") || strstr(name, "BeginCapture");
    return strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset") ||
           strstr(name, "StreamBeginCapture") || strstr(name, "StreamEndCapture");
}

static bool is_wanted(const char *name, bool is_light)
{
    return !is_noise(name) && (!is_light || launches(name));
}

static const char *raw_name(unsigned api, CUpti_CallbackId id)
{
    const char *name = NULL;
    CUpti_CallbackDomain domain = api == DRIVER ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
    return id && calls.cupti->call_name(domain, id, &name) == CUPTI_SUCCESS && name && *name ? name : NULL;
}

/* "cudaMalloc_v3020" ends in the release that brought it, but the "_v2" of "cuMemAlloc_v2" is part of the name. */
static void cut_release(char *name)
{
    char *last = strrchr(name, '_');
    if (last && last[1] == 'v' && strspn(last + 2, "0123456789") >= 4)
        *last = '\0';
}

static tt_name define(const char *raw, bool of_driver, CUpti_CallbackId id)
{
    char name[128], number[16];
    snprintf(name, sizeof name, "%s", raw ? raw : "(unknown call)");
    snprintf(number, sizeof number, "%u", id);
    cut_release(name);
    return tt_define(&(tt_name_opts){.size = sizeof(tt_name_opts),
                                     .name = name,
                                     .category = of_driver ? "cuda_driver" : "cuda_runtime",
                                     .attributes = &(tt_attribute){.key = "cbid", .json = number},
                                     .attribute_count = 1});
}

tt_call tt_call_of(bool of_driver, CUpti_CallbackId id)
{
    static struct known_call {
        tt_call call;
        bool is_known;
    } known[2][APIS][CALL_IDS];
    if (id >= CALL_IDS)
        id = 0;
    bool is_light = calls.is_light;
    struct known_call *it = &known[is_light][of_driver][id];
    if (!it->is_known) {
        const char *raw = raw_name(of_driver, id);
        bool wanted = !raw || is_wanted(raw, is_light);
        it->call.name = wanted ? define(raw, of_driver, id) : (tt_name){0};
        it->call.waits = raw && (strstr(raw, "Synchronize") || strstr(raw, "StreamWaitEvent"));
        it->is_known = !wanted || it->call.name.id;
    }
    return it->call;
}

/* Calls are switched one by one, and their two kinds are left alone. Once those have been off and on again, a graph
 * that was captured before gives no records of its kernels, to us or to a later profiler. */
static bool can_switch(void)
{
    enum { FIRST_VERSION = 23 }; /* CUDA 12.5. */
    return calls.cupti->version >= FIRST_VERSION && calls.cupti->switch_runtime_call && calls.cupti->switch_driver_call;
}

/* session.c makes this call to learn whether records still come to us, so it is traced in pauses too. */
static CUptiResult switch_probe(bool on)
{
    return calls.cupti->switch_driver_call(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, on);
}

CUptiResult tt_calls_begin(const tt_cupti *cupti, bool is_light)
{
    if (!calls.cupti)
        calls.cupti = cupti;
    calls.is_light = is_light;
    calls.chosen_count = 0;
    if (!can_switch()) {
        CUptiResult result = cupti->enable(CUPTI_ACTIVITY_KIND_RUNTIME);
        return result == CUPTI_SUCCESS ? cupti->enable(CUPTI_ACTIVITY_KIND_DRIVER) : result;
    }
    for (unsigned api = 0; api < APIS; api++)
        for (CUpti_CallbackId id = 1; id < CALL_IDS; id++) {
            const char *name = raw_name(api, id);
            if (name && is_wanted(name, is_light))
                calls.chosen[calls.chosen_count++] = (struct chosen_call){(uint16_t)api, (uint16_t)id};
        }
    return switch_probe(true);
}

void tt_calls_switch(bool on)
{
    for (const struct chosen_call *call = calls.chosen; call < calls.chosen + calls.chosen_count; call++)
        (call->api == DRIVER ? calls.cupti->switch_driver_call : calls.cupti->switch_runtime_call)(call->id, on);
}

void tt_calls_end(void)
{
    if (can_switch()) {
        switch_probe(false);
    } else {
        calls.cupti->disable(CUPTI_ACTIVITY_KIND_RUNTIME);
        calls.cupti->disable(CUPTI_ACTIVITY_KIND_DRIVER);
    }
}
