/* Whether CUDA could be recorded on this machine. */
#include "adapters/cupti/exports.h"

#include <stdio.h>

#include "adapters/cupti/library.h"

int tt_cuda_check(char *text, size_t size)
{
    tt_driver driver;
    if (!tt_driver_load(&driver)) {
        snprintf(text, size, "no NVIDIA driver (libcuda.so.1) was found; everything but GPU activity is recorded");
        return TT_CUDA_ABSENT;
    }
    int count = 0;
    tt_gpu gpu;
    CUresult result = driver.init(0);
    if (result || driver.device_count(&count) || !tt_driver_describe(&driver, 0, &gpu)) {
        if (result == CUDA_SUCCESS || result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
            snprintf(text, size, "the driver for CUDA %d.%d sees no GPU; everything but GPU activity is recorded",
                     driver.major, driver.minor);
            return TT_CUDA_ABSENT;
        }
        snprintf(text, size, "the driver for CUDA %d.%d does not start (cuInit gives error %d); see nvidia-smi",
                 driver.major, driver.minor, (int)result);
        return TT_CUDA_UNUSABLE;
    }
    tt_cupti cupti;
    tt_why outcome;
    bool usable = tt_cupti_load(&cupti, &driver, &outcome) && tt_cupti_is_free(&cupti, &outcome);
    if (usable)
        snprintf(outcome.text, sizeof outcome.text, "CUPTI API version %u at %s", cupti.version, cupti.path);
    snprintf(text, size, "driver for CUDA %d.%d; %d GPU%s (%s%s, %zu MiB, compute capability %d.%d); %s", driver.major,
             driver.minor, count, count == 1 ? "" : "s", count == 1 ? "" : "the first: ", gpu.name, gpu.memory >> 20,
             gpu.major, gpu.minor, outcome.text);
    return usable ? TT_CUDA_USABLE : TT_CUDA_UNUSABLE;
}
