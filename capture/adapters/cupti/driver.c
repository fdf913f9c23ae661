#include "adapters/cupti/driver.h"

#include <tracetool/capture.h>

#include "adapters/cupti/bind.h"
#include "base/vec.h"

bool tt_driver_load(tt_driver *d)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    __typeof__(cuDriverGetVersion) *get_version;
    int version = 0;
    bool loaded = library && TT_BIND(get_version, library, cuDriverGetVersion) && TT_BIND(d->init, library, cuInit) &&
                  TT_BIND(d->device_count, library, cuDeviceGetCount) && TT_BIND(d->device, library, cuDeviceGet) &&
                  TT_BIND(d->device_name, library, cuDeviceGetName) &&
                  TT_BIND(d->device_memory, library, cuDeviceTotalMem) &&
                  TT_BIND(d->device_attribute, library, cuDeviceGetAttribute) && get_version(&version) == CUDA_SUCCESS;
    d->version = version;
    d->major = version / 1000;
    d->minor = version % 1000 / 10;
    return loaded;
}

bool tt_driver_describe(const tt_driver *d, int ordinal, tt_gpu *gpu)
{
    CUdevice device;
    return !d->device(&device, ordinal) && !d->device_name(gpu->name, sizeof gpu->name, device) &&
           !d->device_memory(&gpu->memory, device) &&
           !d->device_attribute(&gpu->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) &&
           !d->device_attribute(&gpu->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device) &&
           !d->device_attribute(&gpu->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

/* Under the keys of PyTorch's traces. */
bool tt_driver_note_devices(const tt_driver *d)
{
    int count;
    if (d->device_count(&count) != CUDA_SUCCESS)
        return false;
    tt_buf json = {0};
    tt_gpu gpu;
    for (int i = 0; i < count && tt_driver_describe(d, i, &gpu); i++)
        tt_buf_printf(&json,
                      "%c{\"id\":%d,\"name\":\"%.*s\",\"totalGlobalMem\":%zu,\"computeMajor\":%d,\"computeMinor\":%d,"
                      "\"numSms\":%d}",
                      i ? ',' : '[', i, (int)strcspn(gpu.name, "\"\\"), gpu.name, gpu.memory, gpu.major, gpu.minor,
                      gpu.processors);
    tt_buf_printf(&json, json.len ? "]" : "[]");
    if (!json.failed)
        tt_set_metadata("deviceProperties", json.at);
    free(json.at);
    return true;
}
