// A CUDA program with known counts, for test_gpu.py: gpu_program probe|counts|reset|killed.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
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

    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CHECK(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
    add<100><<<BLOCKS, THREADS, 0, a>>>(first);
    add<100><<<BLOCKS, THREADS, 0, a>>>(first);
    usleep(500000); // The adapter's flushes must not spoil a capture.
    CHECK(cudaStreamEndCapture(a, &graph));
    CHECK(cudaGraphInstantiate(&instance, graph, 0));
    for (int i = 0; i < 3; i++)
        CHECK(cudaGraphLaunch(instance, a));
    CHECK(cudaStreamSynchronize(a));
    CHECK(cudaMemcpy(host, first, sizeof host, cudaMemcpyDeviceToHost));
    printf("%d\n", host[COUNT - 1]);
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
    if (strcmp(scene, "probe") == 0)
        CHECK(cudaFree(nullptr));
    else if (strcmp(scene, "killed") == 0)
        run_until_killed();
    else
        run_counts();
    if (strcmp(scene, "reset") == 0)
        CHECK(cudaDeviceReset());
    return 0;
}
