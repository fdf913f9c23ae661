/* The CUDA driver, loaded at run time. */
#ifndef TT_CUPTI_DRIVER_H
#define TT_CUPTI_DRIVER_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    int major, minor; /* The newest CUDA that it runs. */
    __typeof__(cuInit) *init;
    __typeof__(cuDeviceGetCount) *device_count;
    __typeof__(cuDeviceGet) *device;
    __typeof__(cuDeviceGetName) *device_name;
    __typeof__(cuDeviceTotalMem) *device_memory;
    __typeof__(cuDeviceGetAttribute) *device_attribute;
} tt_driver;

/* Does not initialise CUDA, after which a forked child could not use it. */
bool tt_driver_load(tt_driver *driver);

/* These two fail until CUDA is initialised, and must not be called from within cuInit or a callback of CUPTI's. */
bool tt_driver_describe(const tt_driver *driver, int ordinal, char *text, size_t size);
bool tt_driver_note_devices(const tt_driver *driver);

#endif
