/* As much of libcudart as gpu_program.cu calls, over the mock driver and the mock CUPTI. Kernels compute nothing, and
 * take 2 us, or for spin what its argument says. Every stream is its own number. */
#include "mock.h"

#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are those that nvcc's code calls. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

#define CALL(name) traced(CUPTI_RUNTIME_TRACE_CBID_##name)

enum { MOST = 16, CONTEXT = 1, NOT_READY = 600, TO_DEVICE = 1 };

typedef struct {
    unsigned x, y, z;
} extent;

static struct {
    struct {
        const void *function;
        const char *name;
    } kernels[MOST];
    size_t kernel_count;
    extent grid, block;
    uintptr_t stream, streams, events;
    uint64_t busy_until[MOST], event_at[MOST];
    NEWEST_Kernel nodes[MOST]; /* Of the one graph. */
    size_t node_count;
    bool is_capturing;
    unsigned epoch;
} runtime;

static uint32_t traced(CUpti_CallbackId id)
{
    static uint32_t last;
    if (!last)
        cuInit(0);
    last++;
    if (mock.call)
        mock.call(CUPTI_ACTIVITY_KIND_RUNTIME, id, mock_time(), last);
    return last;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#define ENQUEUE(record, ns)                                                         \
    do {                                                                            \
        (record).contextId = CONTEXT;                                               \
        (record).start = later(mock_time(), runtime.busy_until[(record).streamId]); \
        (record).end = (record).start + (ns)*MOCK_TICKS_PER_US / 1000;              \
        runtime.busy_until[(record).streamId] = (record).end;                       \
        if (mock.submit)                                                            \
            mock.submit(&(record), sizeof(record), &(record).start);                \
    } while (0)

static int wait_until(uint64_t time, CUpti_ActivitySynchronizationType type, uint32_t correlation)
{
    NEWEST_Synchronization record = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                                     .type = type,
                                     .start = mock_time(),
                                     .contextId = CONTEXT,
                                     .correlationId = correlation};
    while ((record.end = mock_time()) < time)
        usleep(100);
    if (mock.submit)
        mock.submit(&record, sizeof record, NULL);
    return 0;
}

void **__cudaRegisterFatBinary(void)
{
    static void *handle;
    return &handle;
}

void __cudaRegisterFatBinaryEnd(void)
{
}

void __cudaUnregisterFatBinary(void)
{
}

char __cudaInitModule(void)
{
    return 1;
}

void __cudaRegisterFunction(void **module, const void *function, const char *name)
{
    (void)module;
    runtime.kernels[runtime.kernel_count].function = function;
    runtime.kernels[runtime.kernel_count++].name = name;
}

int __cudaGetKernel(const void **kernel, const void *function)
{
    *kernel = function;
    return 0;
}

unsigned __cudaPushCallConfiguration(extent grid, extent block, size_t memory, uintptr_t stream)
{
    runtime.grid = grid;
    runtime.block = block;
    runtime.stream = stream;
    return memory != 0;
}

int __cudaPopCallConfiguration(extent *grid, extent *block, size_t *memory, uintptr_t *stream)
{
    *grid = runtime.grid;
    *block = runtime.block;
    *memory = 0;
    *stream = runtime.stream;
    return 0;
}

int cudaLaunchKernel(const void *function, extent grid, extent block, void **arguments, size_t memory, uintptr_t stream)
{
    size_t at = 0;
    while (runtime.kernels[at].function != function)
        at++;
    NEWEST_Kernel record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                            .name = runtime.kernels[at].name,
                            .correlationId = CALL(cudaLaunchKernel_v7000),
                            .streamId = (uint32_t)stream,
                            .gridX = (int32_t)grid.x,
                            .gridY = (int32_t)grid.y,
                            .gridZ = (int32_t)grid.z,
                            .blockX = (int32_t)block.x,
                            .blockY = (int32_t)block.y,
                            .blockZ = (int32_t)block.z,
                            .dynamicSharedMemory = (int32_t)memory};
    if (runtime.is_capturing)
        runtime.nodes[runtime.node_count++] = record;
    else
        ENQUEUE(record, strstr(record.name, "spin") ? *(const uint64_t *)arguments[0] : 2000);
    return 0;
}

/* What CUDA 13's compiler calls in its place. */
extern __typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));

int cudaMemcpy(void *to, const void *from, size_t bytes, int direction)
{
    bool in = direction == TO_DEVICE;
    NEWEST_Memcpy record = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                            .correlationId = CALL(cudaMemcpy_v3020),
                            .copyKind = in ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                            .srcKind = in ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                            .dstKind = in ? CUPTI_ACTIVITY_MEMORY_KIND_DEVICE : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                            .bytes = bytes};
    ENQUEUE(record, 1000);
    return !to || !from;
}

int cudaMemset(void *to, int value, size_t bytes)
{
    NEWEST_Memset record = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                            .correlationId = CALL(cudaMemset_v3020),
                            .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                            .value = (uint32_t)value,
                            .bytes = bytes};
    ENQUEUE(record, 1000);
    return !to;
}

int cudaMalloc(void **address)
{
    CALL(cudaMalloc_v3020);
    *address = &runtime;
    return 0;
}

int cudaStreamCreate(uintptr_t *stream)
{
    *stream = ++runtime.streams;
    return 0;
}

int cudaEventCreate(uintptr_t *event)
{
    *event = ++runtime.events;
    return 0;
}

int cudaEventRecord(uintptr_t event, uintptr_t stream)
{
    runtime.event_at[event] = runtime.busy_until[stream];
    return 0;
}

int cudaEventQuery(uintptr_t event)
{
    bool is_ready = mock_time() >= runtime.event_at[event];
    uint32_t correlation = CALL(cudaEventQuery_v3020);
    if (mock.poll)
        mock.poll(is_ready, correlation);
    return is_ready ? 0 : NOT_READY;
}

int cudaEventSynchronize(uintptr_t event)
{
    return wait_until(runtime.event_at[event], CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
                      CALL(cudaEventSynchronize_v3020));
}

int cudaStreamSynchronize(uintptr_t stream)
{
    return wait_until(runtime.busy_until[stream], CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
                      CALL(cudaStreamSynchronize_v3020));
}

int cudaDeviceSynchronize(void)
{
    uint64_t last = 0;
    for (size_t i = 0; i < MOST; i++)
        last = later(last, runtime.busy_until[i]);
    return wait_until(last, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, CALL(cudaDeviceSynchronize_v3020));
}

int cudaStreamBeginCapture(void)
{
    runtime.is_capturing = true;
    runtime.epoch = mock.epoch ? mock.epoch() : 0;
    return 0;
}

int cudaStreamEndCapture(void)
{
    runtime.is_capturing = false;
    return 0;
}

int cudaGraphInstantiate(void)
{
    return 0;
}

int cudaGraphLaunch(void *graph, uintptr_t stream)
{
    (void)graph;
    NEWEST_GraphTrace whole = {.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
                               .correlationId = CALL(cudaGraphLaunch_v10000),
                               .graphId = 2,
                               .streamId = (uint32_t)stream};
    ENQUEUE(whole, 1000);
    for (size_t i = 0; mock.epoch && mock.epoch() == runtime.epoch && i < runtime.node_count; i++) {
        NEWEST_Kernel node = runtime.nodes[i];
        node.correlationId = whole.correlationId;
        node.graphId = whole.graphId;
        node.graphNodeId = i + 1;
        ENQUEUE(node, 2000);
    }
    return 0;
}

int cudaDeviceReset(void)
{
    return 0;
}

const char *cudaGetErrorName(void)
{
    return "an error of the mock";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
