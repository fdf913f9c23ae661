#include "cupti/driver.h"

#include <stdio.h>
#include <tracetool/capture.h>

#include "cupti/bind.h"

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
    d->major = version / 1000;
    d->minor = version % 1000 / 10;
    return loaded;
}

bool tt_driver_describe(const tt_driver *d, int ordinal, char *text, size_t size)
{
    CUdevice device;
    char name[128];
    size_t bytes;
    int major, minor, processors;
    if (d->device(&device, ordinal) || d->device_name(name, sizeof name, device) || d->device_memory(&bytes, device) ||
        d->device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) ||
        d->device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device) ||
        d->device_attribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device))
        return false;
    snprintf(text, size, "%s, %zu MiB, compute capability %d.%d, %d SMs", name, bytes >> 20, major, minor, processors);
    return true;
}

bool tt_driver_note_devices(const tt_driver *d)
{
    int count;
    if (d->device_count(&count) != CUDA_SUCCESS)
        return false;
    for (int i = 0; i < count; i++) {
        char key[32], text[256];
        snprintf(key, sizeof key, "cuda.device.%d", i);
        if (tt_driver_describe(d, i, text, sizeof text))
            tt_set_metadata(key, text);
    }
    return true;
}
