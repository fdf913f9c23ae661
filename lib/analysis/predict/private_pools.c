#include "analysis/predict/private_pools.h"
#include "util/arrays.h"

/* The first that ends after the address. */
static size_t place_of(const tt_private_ranges *ranges, uint32_t allocator, uint64_t address)
{
    const tt_private_range *at = ranges->at;
    return TT_COUNT_LEADING(ranges->len, i,
                            at[i].allocator < allocator || (at[i].allocator == allocator && at[i].end <= address));
}

const tt_private_range *tt_private_range_at(const tt_private_ranges *ranges, uint32_t allocator, uint64_t address)
{
    size_t at = place_of(ranges, allocator, address);
    const tt_private_range *it = at < ranges->len ? &ranges->at[at] : NULL;
    return it && it->allocator == allocator && it->address <= address ? it : NULL;
}

bool tt_private_ranges_add(tt_private_ranges *ranges, tt_private_range range)
{
    if (range.end <= range.address)
        return true;
    size_t at = place_of(ranges, range.allocator, range.address);
    if (!TT_PUSH(*ranges, range))
        return false;
    memmove(ranges->at + at + 1, ranges->at + at, (ranges->len - 1 - at) * sizeof range);
    ranges->at[at] = range;
    return true;
}

/* An expandable segment is unmapped in other pieces than it was mapped in. */
bool tt_private_ranges_remove(tt_private_ranges *ranges, uint32_t allocator, uint64_t address, uint64_t end)
{
    while (address < end) {
        size_t at = place_of(ranges, allocator, address);
        if (at == ranges->len || ranges->at[at].allocator != allocator || ranges->at[at].address >= end)
            break;
        tt_private_range below = ranges->at[at], above = below;
        memmove(ranges->at + at, ranges->at + at + 1, (--ranges->len - at) * sizeof below);
        below.end = address;
        above.address = end;
        if (!tt_private_ranges_add(ranges, below) || !tt_private_ranges_add(ranges, above))
            return false;
    }
    return true;
}
