/* A libcuda with two GPUs. MOCK_DRIVER is its version, and MOCK_INIT the result of cuInit. */
#include "mock.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

mock_hooks mock;
static _Atomic bool is_initialised;
static _Thread_local bool is_initialising;
static _Atomic uint64_t date = UINT64_C(1) << 60;

long mock_setting(const char *variable, long otherwise)
{
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : otherwise;
}

uint64_t mock_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return date + ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec) * (MOCK_TICKS_PER_US / 1000);
}

void mock_set_date_back(void)
{
    date -= UINT64_C(1) << 45;
}

CUresult cuInit(unsigned flags)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (path && *path && !is_initialised) {
        int (*inject)(void) = (int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection");
        is_initialising = true;
        if (!inject || inject() != 1)
            abort();
        is_initialising = false;
    }
    CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : (CUresult)mock_setting("MOCK_INIT", 0);
    is_initialised = result == CUDA_SUCCESS;
    return result;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)mock_setting("MOCK_DRIVER", 13000);
    return CUDA_SUCCESS;
}

static CUresult traced(CUpti_CallbackId id)
{
    if (is_initialising)
        abort(); /* A real driver might deadlock. */
    if (!is_initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (mock.call)
        mock.call(CUPTI_ACTIVITY_KIND_DRIVER, id, mock_time(), 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 2;
    return traced(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return traced(CUPTI_DRIVER_TRACE_CBID_cuDeviceGet);
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "Mock %c", 'A' + dev);
    return traced(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetName);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    *bytes = (size_t)(40 << dev) << 30;
    return traced(CUPTI_DRIVER_TRACE_CBID_cuDeviceTotalMem_v2);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    *pi = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 8 + dev
          : attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6
          : attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? 108
                                                                   : -1;
    return traced(CUPTI_DRIVER_TRACE_CBID_cuDeviceGetAttribute);
}
