/* The CUDA driver, loaded at run time. */
#ifndef TT_CUPTI_DRIVER_H
#define TT_CUPTI_DRIVER_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    int version, major, minor; /* The newest CUDA that it runs: 12090, 12, 9. */
    __typeof__(cuInit) *init;
    __typeof__(cuDeviceGetCount) *device_count;
    __typeof__(cuDeviceGet) *device;
    __typeof__(cuDeviceGetName) *device_name;
    __typeof__(cuDeviceTotalMem) *device_memory;
    __typeof__(cuDeviceGetAttribute) *device_attribute;
} tt_driver;

typedef struct {
    char name[128];
    size_t memory;
    int major, minor, processors;
} tt_gpu;

/* Does not initialise CUDA, after which a forked child could not use it. */
bool tt_driver_load(tt_driver *driver);

/* These two fail until CUDA is initialised, and must not be called from within cuInit or a callback of CUPTI's. */
bool tt_driver_describe(const tt_driver *driver, int ordinal, tt_gpu *gpu);
bool tt_driver_note_devices(const tt_driver *driver);

#endif
