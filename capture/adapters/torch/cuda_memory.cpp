// Records what PyTorch's CUDA caching allocator does. A library of its own, since only a CUDA build of PyTorch can load
// it. The allocator calls it with its lock held, so it must never wait for Python's.
#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "cuda_settings.hpp"
#include "host.h"

namespace tt
{
namespace
{

const tt_torch_host *host;

// As flags for the host.
unsigned private_pool(std::pair<uint64_t, uint64_t> id)
{
    if (!id.first && !id.second)
        return 0;
    // Never destroyed, since PyTorch gives memory back during exit.
    static auto *lock = new std::mutex;
    static auto *numbers = new std::map<decltype(id), unsigned>;
    std::lock_guard<std::mutex> guard(*lock);
    return numbers->try_emplace(id, unsigned(numbers->size()) + 1).first->second * TT_PRIVATE_POOL;
}

// Entries name their pool from PyTorch 2.8 on.
template <typename Entry> auto private_pool_of(const Entry &entry, int) -> decltype(private_pool(entry.mempool_))
{
    return private_pool(entry.mempool_);
}

template <typename Entry> unsigned private_pool_of(const Entry &, long)
{
    return 0;
}

unsigned segment_flags(const caching::TraceEntry &entry)
{
    using Entry = caching::TraceEntry;
    constexpr size_t small_segment = 2 << 20;
    unsigned flags = private_pool_of(entry, 0);
    if (entry.action_ == Entry::SEGMENT_MAP || entry.action_ == Entry::SEGMENT_UNMAP)
        flags |= TT_EXPANDABLE;
    // Only the small pool grows by so little, but it may give back many pages at once.
    if (entry.action_ != Entry::SEGMENT_UNMAP)
        flags |= size_t(entry.size_) <= small_segment ? TT_SMALL_POOL : TT_LARGE_POOL;
    return flags;
}

// Blocks have the size that was asked for, as in PyTorch's own history.
void on_trace(const caching::TraceEntry &entry)
{
    using Entry = caching::TraceEntry;
    if (!tt_capturing())
        return;
    auto allocator = [&](unsigned flags) { return host->allocator(entry.device_, uint64_t(entry.stream_), flags); };
    switch (entry.action_) {
    case Entry::ALLOC:
        settings().follow();
        return tt_mem_alloc(allocator(TT_AT_THIS_LINE), entry.addr_, entry.size_);
    case Entry::FREE_REQUESTED:
        return tt_mem_free(allocator(0), entry.addr_);
    case Entry::FREE_COMPLETED:
        return tt_emit_mem_reusable(allocator(0), entry.addr_);
    case Entry::SEGMENT_ALLOC:
    case Entry::SEGMENT_MAP:
        settings().follow_with_fraction(entry.device_);
        return tt_emit_segment_alloc(allocator(segment_flags(entry)), entry.addr_, entry.size_);
    case Entry::SEGMENT_FREE:
    case Entry::SEGMENT_UNMAP:
        return tt_emit_segment_free(allocator(segment_flags(entry)), entry.addr_, entry.size_);
    case Entry::OOM: { // Its address is what the device has free.
        settings().follow_with_fraction(entry.device_);
        std::string device = "cuda:" + std::to_string(entry.device_);
        tt_counter(tt_define_allocator("device_free", device.c_str()), int64_t(entry.addr_));
        return tt_mem_failed(allocator(TT_AT_THIS_LINE | private_pool_of(entry, 0)), entry.size_, nullptr, 0);
    }
    default:
        return;
    }
}

// Later releases number their segments, and prefer the older of two equal blocks.
template <typename Segment> auto age_of(const Segment &segment, int) -> decltype(int64_t(segment.registration_counter))
{
    return segment.registration_counter;
}

template <typename Segment> int64_t age_of(const Segment &, long)
{
    return 0;
}

// What was there before the capture began, from the oldest segment on. Blocks go from the top down, so that a replay
// finds each one's upper neighbour in place, and so its real size.
void restate(std::vector<caching::SegmentInfo> segments)
{
    std::stable_sort(segments.begin(), segments.end(),
                     [](const auto &a, const auto &b) { return age_of(a, 0) < age_of(b, 0); });
    if (!segments.empty())
        settings().follow();
    for (const auto &segment : segments) {
        uint64_t address = segment.address + segment.total_size, stream = uint64_t(segment.stream);
        unsigned flags = TT_EARLIER | private_pool(segment.owner_private_pool_id) |
                         (segment.is_large ? TT_LARGE_POOL : TT_SMALL_POOL) |
                         (segment.is_expandable ? TT_EXPANDABLE : 0);
        tt_emit_segment_alloc(host->allocator(segment.device, stream, flags), segment.address, segment.total_size);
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
    tt::settings().begin_capture();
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
