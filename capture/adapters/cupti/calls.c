#include "adapters/cupti/calls.h"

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

static bool is_noise(const char *name)
{
    for (size_t i = 0; i < TT_COUNT(noise); i++)
        if (tt_str_starts(tt_cstr(name), tt_cstr(noise[i])))
            return true;
    return false;
}

static const char *raw_name(const tt_cupti *cupti, bool of_driver, CUpti_CallbackId id)
{
    const char *name = NULL;
    CUpti_CallbackDomain domain = of_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
    return cupti->call_name(domain, id, &name) == CUPTI_SUCCESS && name && *name ? name : NULL;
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

tt_name tt_call_name(const tt_cupti *cupti, bool of_driver, CUpti_CallbackId id)
{
    static struct known_call {
        tt_name name;
        bool is_noise;
    } calls[2][CALL_IDS];
    if (id >= CALL_IDS)
        id = 0;
    struct known_call *call = &calls[of_driver][id];
    if (!call->name.id && !call->is_noise) {
        const char *raw = id ? raw_name(cupti, of_driver, id) : NULL;
        call->is_noise = raw && is_noise(raw);
        if (!call->is_noise)
            call->name = define(raw, of_driver, id);
    }
    return call->name;
}

static void mute(const tt_cupti *cupti, bool of_driver, tt_cupti_call_switch *switch_call)
{
    for (CUpti_CallbackId id = 1; switch_call && id < CALL_IDS; id++) {
        const char *name = raw_name(cupti, of_driver, id);
        /* session.c calls the exception to learn whether records still come to us. */
        if (name && is_noise(name) && strcmp(name, "cuDeviceGetCount") != 0)
            switch_call(id, 0);
    }
}

void tt_calls_mute(const tt_cupti *cupti)
{
    mute(cupti, false, cupti->switch_runtime_call);
    mute(cupti, true, cupti->switch_driver_call);
}
