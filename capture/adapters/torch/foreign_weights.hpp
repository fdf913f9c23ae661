// Records weights on the CPU that its allocator did not hand out under this capture: those that are mapped from a file
// or are in shared memory, and those from before the capture. Their storages are left as they are, since PyTorch tells
// what a storage is by its deleter. So a free is not seen as it happens, but by the allocations that follow it.
#pragma once

#include <atomic>
#include <unordered_map>
#include <utility>
#include <vector>

#include <c10/core/Storage.h>

#include "host.h"

namespace tt
{

class ForeignWeights
{
  public:
    // Needs Python's lock, as letting go of a storage's last weak reference may.
    void add(const c10::Storage &storage, tt_name allocator)
    {
        if (is_busy.exchange(true))
            return;
        const c10::StorageImpl *impl = storage.unsafeGetStorageImpl();
        uint64_t address = uint64_t(impl->data_ptr().get());
        auto known = places.find(impl);
        if (known == places.end() || all[known->second].address != address) {
            if (known != places.end())
                end(all[known->second]);
            // A sweep for each of a model's thousands of weights would be quadratic.
            if (!all.empty() && has_gone(all.front()))
                sweep();
            drop_ended();
            name = allocator;
            places[impl] = all.size();
            all.push_back({storage.getWeakStorageImpl(), address});
            has_any = true;
            tt_mem_alloc(name, address, storage.nbytes());
        }
        is_busy = false;
    }

    // From any thread. It looks at one, and at all if that has gone, since a model's weights go together.
    void poll()
    {
        if (C10_LIKELY(!has_any.load(std::memory_order_relaxed)) || is_busy.exchange(true))
            return;
        if (!all.empty() && has_gone(all[next++ % all.size()]))
            sweep();
        is_busy = false;
    }

    // Needs Python's lock.
    void clear()
    {
        if (is_busy.exchange(true))
            return;
        has_any = false;
        places.clear();
        all.clear();
        ended = 0;
        is_busy = false;
    }

  private:
    struct Weight {
        c10::weak_intrusive_ptr<c10::StorageImpl> storage;
        uint64_t address; // 0 once its free is recorded.
    };

    static bool has_gone(const Weight &weight)
    {
        return weight.address && weight.storage.expired();
    }

    void end(Weight &weight)
    {
        if (weight.address) {
            tt_mem_free(name, std::exchange(weight.address, 0));
            ended++;
        }
    }

    void sweep()
    {
        for (Weight &weight : all)
            if (has_gone(weight))
                end(weight);
    }

    void drop_ended()
    {
        if (!std::exchange(ended, 0))
            return;
        std::vector<Weight> kept;
        places.clear();
        for (Weight &weight : all)
            if (weight.address) {
                places[weight.storage._unsafe_get_target()] = kept.size();
                kept.push_back(std::move(weight));
            }
        all.swap(kept);
    }

    // Nobody waits for it: an allocation must not, and a model's weights are told again at a later call.
    std::atomic<bool> is_busy{false}, has_any{false};
    std::vector<Weight> all;
    std::unordered_map<const c10::StorageImpl *, size_t> places;
    size_t next = 0, ended = 0;
    tt_name name{};
};

} // namespace tt
