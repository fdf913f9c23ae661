// Records the settings and the memory fraction of PyTorch's CUDA allocator. A program can change them at any time, and
// nothing announces that, so they are read at each request.
#pragma once

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>

// Without it, the header says that no segment is expandable.
#ifndef PYTORCH_C10_DRIVER_API_SUPPORTED
#define PYTORCH_C10_DRIVER_API_SUPPORTED
#endif
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <tracetool/adapter.h>

namespace c10::CachingAllocator
{
class AcceleratorAllocatorConfig;
}

namespace tt
{
namespace
{

namespace caching = c10::cuda::CUDACachingAllocator;

// Later releases keep most settings in a class for all devices.
template <typename Shared> auto choose_config(int) -> decltype(Shared::large_segment_size(), (Shared *)nullptr);
template <typename> caching::CUDAAllocatorConfig *choose_config(long);
using Config = std::remove_pointer_t<decltype(choose_config<c10::CachingAllocator::AcceleratorAllocatorConfig>(0))>;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" // In 2.10, between the two classes.

template <typename C> auto large_segment_mb(int) -> decltype(C::large_segment_size())
{
    return C::large_segment_size() >> 20;
}

template <typename> size_t large_segment_mb(long)
{
    return 20;
}

template <typename C> auto rounding_mb(int) -> decltype(C::max_non_split_rounding_size())
{
    return C::max_non_split_rounding_size() >> 20;
}

template <typename> size_t rounding_mb(long)
{
    return 20;
}

// The last text that the program gave, and the settings that can outlast the text that had them.
struct Settings {
    std::string text;
    bool is_expandable = false;
    size_t large_segment = 0, rounding = 0; // In MiB.

    static Settings read()
    {
        return {Config::last_allocator_settings(), caching::CUDAAllocatorConfig::expandable_segments(),
                large_segment_mb<Config>(0), rounding_mb<Config>(0)};
    }

    bool operator==(const Settings &other) const
    {
        return text == other.text && is_expandable == other.is_expandable && large_segment == other.large_segment &&
               rounding == other.rounding;
    }

    // As PYTORCH_CUDA_ALLOC_CONF would give them. Only while they are in force.
    std::string words() const
    {
        std::string all = text;
        auto add = [&](const std::string &name, const std::string &value) {
            if (text.find(name) == std::string::npos)
                all += (all.empty() ? "" : ",") + name + ":" + value;
        };
        if (is_expandable)
            add("expandable_segments", "True");
        if (large_segment != 20)
            add("large_segment_size_mb", std::to_string(large_segment));
        if (rounding && rounding != large_segment)
            add("max_non_split_rounding_mb", std::to_string(rounding));
        if (text.find('>') != std::string::npos) { // Releases differ on the size from which that entry counts.
            size_t megabytes = 1;
            for (size_t divisions : Config::roundup_power2_divisions()) {
                all += megabytes == 1 ? ",roundup_power2_divisions:[" : ",";
                all += std::to_string(megabytes) + ":" + std::to_string(divisions);
                megabytes *= 2;
            }
            all += "]";
        }
        return all.empty() ? "default" : all;
    }
};

#pragma GCC diagnostic pop

// It can be read from PyTorch 2.6 on.
template <typename Allocator>
auto read_fraction(Allocator *allocator, int device, int) -> decltype(allocator->getMemoryFraction(0))
{
    return allocator ? allocator->getMemoryFraction(c10::DeviceIndex(device)) : 1;
}

template <typename Allocator> double read_fraction(Allocator *, int, long)
{
    return 1;
}

// The settings at the first request are a fact of the log. Later changes, and fractions, are marks.
class SettingsRecorder
{
  public:
    void begin_capture()
    {
        std::lock_guard<std::mutex> guard(lock);
        has_first = false;
        fractions.clear();
    }

    void follow()
    {
        std::lock_guard<std::mutex> guard(lock);
        Settings now = Settings::read();
        if (has_first && now == known)
            return;
        std::string words = now.words();
        if (!has_first)
            tt_set_metadata("allocator_settings", words.c_str());
        else if (words != known_words)
            mark({"allocator_settings", words.c_str(), nullptr}, nullptr);
        known = std::move(now);
        known_words = std::move(words);
        has_first = true;
    }

    // Some releases ask the driver for the fraction. It matters only where the allocator has just gone there too.
    void follow_with_fraction(int device)
    {
        follow();
        double fraction = read_fraction(caching::get(), device, 0);
        std::lock_guard<std::mutex> guard(lock);
        double &last = fractions.try_emplace(device, 1).first->second;
        if (fraction == last)
            return;
        last = fraction;
        char number[32] = "1"; // %f would follow the program's locale.
        if (fraction < 1)
            snprintf(number, sizeof number, "0.%015" PRId64, int64_t(std::floor(fraction * 1e15)));
        mark({"memory_fraction", nullptr, number}, ("cuda:" + std::to_string(device)).c_str());
    }

  private:
    static void mark(tt_attribute attribute, const char *device)
    {
        tt_name_opts opts = {};
        opts.size = sizeof opts;
        opts.name = attribute.key;
        opts.device = device;
        opts.attributes = &attribute;
        opts.attribute_count = 1;
        tt_emit_lasting_mark(tt_define(&opts));
    }

    std::mutex lock; // Each device's allocator has a lock of its own.
    bool has_first = false;
    Settings known;
    std::string known_words;
    std::map<int, double> fractions;
};

// Never destroyed, since PyTorch takes memory during exit.
SettingsRecorder &settings()
{
    static auto *recorder = new SettingsRecorder;
    return *recorder;
}

} // namespace
} // namespace tt
