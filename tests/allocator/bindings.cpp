// PyTorch's CUDA caching allocator as C functions, for a Python that has no more of PyTorch than libc10_cuda.
#include <array>

#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#if __has_include(<c10/cuda/PeerToPeerAccess.h>)
#include <c10/cuda/PeerToPeerAccess.h>
#endif

// libtorch_cuda would call it.
namespace c10::cuda::_internal
{
void setHasPrimaryContext(bool (*)(DeviceIndex));
}

namespace caching = c10::cuda::CUDACachingAllocator;

namespace
{

// Releases that tell a graph's capture from other uses of a private pool.
template <typename A> auto mark_capture(A *allocator, bool begins, int) -> decltype(allocator->markCaptureBegin(0))
{
    return begins ? allocator->markCaptureBegin(0) : allocator->markCaptureEnd(0);
}

template <typename A> void mark_capture(A *, bool, long)
{
}

c10::cuda::CUDAStream stream_of(size_t number)
{
    static const std::array<c10::cuda::CUDAStream, 4> streams = {
        c10::cuda::getDefaultCUDAStream(), c10::cuda::getStreamFromPool(), c10::cuda::getStreamFromPool(),
        c10::cuda::getStreamFromPool()};
    return streams.at(number);
}

} // namespace

extern "C" {

void start()
{
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    caching::init(1);
#if __has_include(<c10/cuda/PeerToPeerAccess.h>)
    c10::cuda::detail::init_p2p_access_cache(1);
#endif
}

void configure(const char *settings)
{
    caching::setAllocatorSettings(settings);
}

void set_fraction(double fraction)
{
    caching::setMemoryFraction(fraction, 0);
}

// Null if it is out of memory.
c10::DataPtr *allocate(size_t size, size_t stream)
{
    c10::cuda::setCurrentCUDAStream(stream_of(stream));
    try {
        return new c10::DataPtr(caching::get()->allocate(size));
    } catch (const c10::OutOfMemoryError &) {
        return nullptr;
    }
}

void release(c10::DataPtr *block)
{
    delete block;
}

void record_stream(c10::DataPtr *block, size_t stream)
{
    caching::recordStream(*block, stream_of(stream));
}

void empty_cache()
{
    caching::emptyCache();
}

void begin_capture(size_t graph)
{
    caching::beginAllocateToPool(0, {graph + 1, 0}, [](cudaStream_t) { return true; });
    mark_capture(caching::get(), true, 0);
}

void end_capture(size_t graph)
{
    mark_capture(caching::get(), false, 0);
    caching::endAllocateToPool(0, {graph + 1, 0});
}

void drop_graph(size_t graph)
{
    caching::releasePool(0, {graph + 1, 0});
}

// In the order of stand_in_job.py.
void read_statistics(int64_t *out)
{
    auto all = caching::getDeviceStats(0);
    for (const auto &pools : {all.allocation, all.segment, all.active, all.inactive_split, all.allocated_bytes,
                              all.reserved_bytes, all.active_bytes, all.inactive_split_bytes, all.requested_bytes})
        for (const auto &it : pools)
            for (int64_t value : {it.current, it.peak, it.allocated, it.freed})
                *out++ = value;
    *out++ = all.num_alloc_retries;
    *out++ = all.num_device_alloc;
}
}
