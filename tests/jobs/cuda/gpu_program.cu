// A CUDA program with known counts, for tests/gpu: gpu_program counts|reset|polls|paused|unfinished|killed.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#define CHECK(call)                                                      \
    do {                                                                 \
        if (cudaError_t error = (call)) {                                \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(error)); \
            exit(1);                                                     \
        }                                                                \
    } while (0)

enum { BLOCKS = 8, THREADS = 128, COUNT = BLOCKS * THREADS };

template <int amount> __global__ void add(int *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

__global__ void spin(unsigned long long ns)
{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < ns);
}

static cudaGraphExec_t capture(cudaStream_t stream, int *values, useconds_t lingering)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<100><<<BLOCKS, THREADS, 0, stream>>>(values);
    add<100><<<BLOCKS, THREADS, 0, stream>>>(values);
    usleep(lingering);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&instance, graph, 0));
    return instance;
}

static void run_counts()
{
    static int host[COUNT];
    int *first, *second;
    cudaStream_t a, b;
    CHECK(cudaMalloc(&first, sizeof host));
    CHECK(cudaMalloc(&second, sizeof host));
    CHECK(cudaStreamCreate(&a));
    CHECK(cudaStreamCreate(&b));
    CHECK(cudaMemcpy(first, host, sizeof host, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(second, 0, sizeof host));

    nvtxRangePushA("launches");
    for (int i = 0; i < 10; i++) {
        add<1><<<BLOCKS, THREADS, 0, a>>>(first);
        add<2><<<BLOCKS, THREADS, 0, b>>>(second);
    }
    spin<<<1, 1, 0, b>>>(20000000);
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();

    cudaGraphExec_t instance = capture(a, first, 500000); // The adapter's flushes must not spoil a capture.
    for (int i = 0; i < 3; i++)
        CHECK(cudaGraphLaunch(instance, a));
    CHECK(cudaStreamSynchronize(a));
    CHECK(cudaMemcpy(host, first, sizeof host, cudaMemcpyDeviceToHost));
    printf("%d\n", host[COUNT - 1]);
}

static void run_polls()
{
    cudaEvent_t done;
    CHECK(cudaEventCreate(&done));
    spin<<<1, 1>>>(50000000);
    CHECK(cudaEventRecord(done));
    int polls = 0;
    for (int ready = 0; ready < 100; polls++)
        ready += cudaEventQuery(done) == cudaSuccess;
    CHECK(cudaDeviceSynchronize());
    printf("%d\n", polls);
}

// The driver has loaded the capture library along with the adapter.
static void call_capture(const char *function)
{
    void *adapter = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_LAZY | RTLD_NOLOAD);
    reinterpret_cast<void (*)()>(dlsym(adapter, function))();
}

static void run_paused()
{
    int *values;
    cudaStream_t stream;
    CHECK(cudaMalloc(&values, COUNT * sizeof *values));
    CHECK(cudaStreamCreate(&stream));
    cudaGraphExec_t instance = capture(stream, values, 0);
    CHECK(cudaGraphLaunch(instance, stream));
    spin<<<1, 1, 0, stream>>>(300000000);
    call_capture("tt_capture_pause");
    add<1><<<BLOCKS, THREADS, 0, stream>>>(values);
    CHECK(cudaGraphLaunch(instance, stream));
    CHECK(cudaDeviceSynchronize());
    call_capture("tt_capture_resume");
    CHECK(cudaGraphLaunch(instance, stream));
    CHECK(cudaDeviceSynchronize());
}

static void run_unfinished()
{
    int *values;
    CHECK(cudaMalloc(&values, COUNT * sizeof *values));
    for (int i = 0; i < 5; i++)
        add<1><<<BLOCKS, THREADS>>>(values);
    CHECK(cudaDeviceSynchronize());
    spin<<<1, 1>>>(2000000000);
}

// Keeps the device busy for 3 s, and dies.
static void run_until_killed()
{
    cudaEvent_t done[2];
    for (cudaEvent_t &event : done)
        CHECK(cudaEventCreate(&event));
    for (int i = 0; i < 600; i++) {
        spin<<<1, 1>>>(5000000);
        CHECK(cudaEventRecord(done[i % 2]));
        CHECK(cudaEventSynchronize(done[(i + 1) % 2]));
    }
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "counts";
    if (strcmp(scene, "polls") == 0)
        run_polls();
    else if (strcmp(scene, "paused") == 0)
        run_paused();
    else if (strcmp(scene, "unfinished") == 0)
        run_unfinished();
    else if (strcmp(scene, "killed") == 0)
        run_until_killed();
    else
        run_counts();
    if (strcmp(scene, "reset") == 0)
        CHECK(cudaDeviceReset());
    return 0;
}
