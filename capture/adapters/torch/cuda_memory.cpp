// Records what PyTorch's CUDA caching allocator does. A library of its own, since only a CUDA build of PyTorch can load
// it. The allocator calls it with its lock held, so it must never wait for Python's.
#include <string>

#include <c10/cuda/CUDACachingAllocator.h>

#include "host.h"

namespace tt
{
namespace
{

namespace caching = c10::cuda::CUDACachingAllocator;

const tt_torch_host *host;

// Blocks have the size that was asked for, as in PyTorch's own history.
void on_trace(const caching::TraceEntry &entry)
{
    using Entry = caching::TraceEntry;
    if (!tt_capturing())
        return;
    auto allocator = [&](unsigned flags) { return host->allocator(entry.device_, uint64_t(entry.stream_), flags); };
    switch (entry.action_) {
    case Entry::ALLOC:
        return tt_mem_alloc(allocator(TT_AT_THIS_LINE), entry.addr_, entry.size_);
    case Entry::FREE_REQUESTED:
        return tt_mem_free(allocator(0), entry.addr_);
    case Entry::FREE_COMPLETED:
        return tt_emit_mem_reusable(allocator(0), entry.addr_);
    case Entry::SEGMENT_ALLOC:
    case Entry::SEGMENT_MAP:
        return tt_emit_segment_alloc(allocator(entry.action_ == Entry::SEGMENT_MAP ? TT_EXPANDABLE : 0), entry.addr_,
                                     entry.size_);
    case Entry::SEGMENT_FREE:
    case Entry::SEGMENT_UNMAP:
        return tt_emit_segment_free(allocator(entry.action_ == Entry::SEGMENT_UNMAP ? TT_EXPANDABLE : 0), entry.addr_,
                                    entry.size_);
    case Entry::OOM: { // Its address is what the device has free.
        std::string device = "cuda:" + std::to_string(entry.device_);
        tt_counter(tt_define_allocator("device_free", device.c_str()), int64_t(entry.addr_));
        return tt_mem_failed(allocator(TT_AT_THIS_LINE), entry.size_, nullptr, 0);
    }
    default:
        return;
    }
}

// What was there before the capture began. Blocks go from the top down, so that a replay finds each one's upper
// neighbour in place, and so its real size.
void restate(const std::vector<caching::SegmentInfo> &segments)
{
    for (const auto &segment : segments) {
        uint64_t address = segment.address + segment.total_size, stream = uint64_t(segment.stream);
        tt_emit_segment_alloc(
            host->allocator(segment.device, stream, TT_EARLIER | (segment.is_expandable ? TT_EXPANDABLE : 0)),
            segment.address, segment.total_size);
        tt_name earlier = host->allocator(segment.device, stream, TT_EARLIER);
        for (auto block = segment.blocks.rbegin(); block != segment.blocks.rend(); ++block) {
            address -= block->size;
            if (block->allocated || block->active)
                tt_mem_alloc(earlier, address, block->requested_size);
            if (!block->allocated && block->active) // Freed, but another stream still uses it.
                tt_mem_free(earlier, address);
        }
    }
}

} // namespace
} // namespace tt

void tt_torch_watch_cuda(const tt_torch_host *host)
{
    static bool attached; // There is no way to detach.
    tt::host = host;
    try {
        if (!attached)
            tt::caching::attachAllocatorTraceTracker(tt::on_trace);
        attached = true;
        tt::restate(tt::caching::snapshot().segments);
    } catch (const std::exception &) {
        tt_notice("cuda-memory",
                  "CUDA memory is not recorded: only PyTorch's native caching allocator reports what it does, "
                  "and the program uses another, such as backend:cudaMallocAsync");
    }
}
