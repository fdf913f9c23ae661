/* As much of CUDA's runtime, driver and NVML as PyTorch's caching allocator calls. There is no memory behind the
 * addresses. One thread at a time. It has no header of NVIDIA's, so that one source serves CUDA 12 and 13. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_READY = 600, MOST_RANGES = 1 << 14, PAGE = 2 << 20 };

static size_t total = (size_t)80 << 30, available = (size_t)79 << 30;
static uint64_t synchronisations;
static int last_error, capture_status;
/* By descending address. */
static struct {
    uintptr_t address;
    size_t size;
} ranges[MOST_RANGES];
static size_t range_count;

/* Call it first. */
void stand_in_set_memory(size_t of_device, size_t for_allocator)
{
    total = of_device;
    available = for_allocator;
}

void stand_in_set_capturing(int is_capturing)
{
    capture_status = is_capturing;
}

/* The highest gap that is long enough, so that addresses mostly go down and come back, as a driver's do. */
static uintptr_t take_range(size_t size)
{
    uintptr_t end = (uintptr_t)0x7f << 40;
    size_t at = 0;
    for (; at < range_count && end - (ranges[at].address + ranges[at].size) < size; at++)
        end = ranges[at].address;
    if (range_count == MOST_RANGES)
        abort();
    memmove(ranges + at + 1, ranges + at, (range_count++ - at) * sizeof *ranges);
    ranges[at].size = size;
    return ranges[at].address = end - size;
}

static size_t give_range_back(uintptr_t address)
{
    size_t at = 0;
    while (at < range_count && ranges[at].address != address)
        at++;
    if (at == range_count)
        abort();
    size_t size = ranges[at].size;
    memmove(ranges + at, ranges + at + 1, (--range_count - at) * sizeof *ranges);
    return size;
}

int cudaMalloc(uintptr_t *address, size_t size)
{
    if (size > available)
        return last_error = OUT_OF_MEMORY;
    available -= size;
    *address = take_range(size);
    return SUCCESS;
}

int cudaFree(uintptr_t address)
{
    if (address)
        available += give_range_back(address);
    return SUCCESS;
}

int cudaMemGetInfo(size_t *is_free, size_t *of_device)
{
    *is_free = available;
    *of_device = total;
    return SUCCESS;
}

int cuMemAddressReserve(uintptr_t *address, size_t size)
{
    *address = take_range(size);
    return SUCCESS;
}

int cuMemAddressFree(uintptr_t address)
{
    give_range_back(address);
    return SUCCESS;
}

/* A handle is its size. */
int cuMemCreate(uint64_t *handle, size_t size)
{
    if (size > available)
        return OUT_OF_MEMORY;
    available -= size;
    *handle = size;
    return SUCCESS;
}

int cuMemRelease(uint64_t handle)
{
    available += handle;
    return SUCCESS;
}

int cudaGetLastError(void)
{
    int error = last_error;
    last_error = SUCCESS;
    return error;
}

/* An event is reached at the next synchronisation of the device, and no sooner, so that runs repeat. */
int cudaEventCreateWithFlags(uint64_t **event)
{
    *event = calloc(1, sizeof **event);
    return *event ? SUCCESS : OUT_OF_MEMORY;
}

int cudaEventDestroy(uint64_t *event)
{
    free(event);
    return SUCCESS;
}

int cudaEventRecord(uint64_t *event)
{
    *event = synchronisations + 1;
    return SUCCESS;
}

int cudaEventQuery(const uint64_t *event)
{
    return *event <= synchronisations ? SUCCESS : NOT_READY;
}

int cudaDeviceSynchronize(void)
{
    synchronisations++;
    return SUCCESS;
}

int cudaStreamCreateWithPriority(uintptr_t *stream)
{
    static uintptr_t last;
    *stream = last += 0x1000;
    return SUCCESS;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -1;
    return SUCCESS;
}

/* cudaDeviceProp begins so in every release. */
typedef struct {
    char name[256], identity[28];
    size_t total_memory;
} properties;

int cudaGetDeviceProperties(properties *out)
{
    *out = (properties){.name = "stand-in", .total_memory = total};
    return SUCCESS;
}

int cudaGetDeviceProperties_v2(properties *out)
{
    return cudaGetDeviceProperties(out);
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    (void)stream;
    *status = capture_status;
    return SUCCESS;
}

int cudaStreamGetCaptureInfo(void *stream, int *status)
{
    return cudaStreamIsCapturing(stream, status);
}

int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count)
{
    (void)device;
    *count = 0;
    return SUCCESS;
}

/* Functions that answer through their first argument. */
#define ANSWERS(name, type, value) \
    int name(type out[1])          \
    {                              \
        *out = value;              \
        return SUCCESS;            \
    }
ANSWERS(cudaGetDevice, int, 0)
ANSWERS(cudaGetDeviceCount, int, 1)
ANSWERS(cudaDriverGetVersion, int, 13000)
ANSWERS(cuDeviceGet, int, 0)
ANSWERS(cuDeviceGetAttribute, int, 0)
ANSWERS(cuMemGetAllocationGranularity, size_t, PAGE)

/* Functions that the allocator needs only to succeed. */
#define SUCCEEDS(name)  \
    int name(void)      \
    {                   \
        return SUCCESS; \
    }
SUCCEEDS(cudaSetDevice)
SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)
SUCCEEDS(cuLogsRegisterCallback)
SUCCEEDS(cuLogsUnregisterCallback)
SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlDeviceGetHandleByPciBusId_v2)

/* Functions that are looked up, and must not be called. */
#define UNUSED(name)                                      \
    void name(void)                                       \
    {                                                     \
        fputs("the stand-in has no " #name "\n", stderr); \
        abort();                                          \
    }
UNUSED(such_function)
UNUSED(cuGetErrorString)
UNUSED(cuMemExportToShareableHandle)
UNUSED(cuMemImportFromShareableHandle)
UNUSED(cuMemsetD32Async)
UNUSED(cuStreamWriteValue32)
UNUSED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNUSED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNUSED(nvmlSystemGetCudaDriverVersion_v2)

int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *found)
{
    (void)flags;
    void *self = dlopen("libcuda.so.1", RTLD_LAZY);
    *function = dlsym(self, dlsym(self, name) ? name : "such_function");
    if (found)
        *found = SUCCESS;
    return SUCCESS;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags, int *found)
{
    (void)version;
    return cudaGetDriverEntryPoint(name, function, flags, found);
}
