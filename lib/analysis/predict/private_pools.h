/* Which addresses belong to a private pool, such as a CUDA graph's. A request does not name its pool, but the segment
 * that it lies in does. */
#ifndef TT_PREDICT_PRIVATE_POOLS_H
#define TT_PREDICT_PRIVATE_POOLS_H

#include "base/vec.h"

typedef struct {
    uint64_t address, end;
    uint32_t allocator;
    uint16_t stream; /* The model's number for the pool on its stream. */
} tt_private_range;

typedef TT_VEC(tt_private_range) tt_private_ranges; /* By allocator and address. */

/* NULL if the address is in none. */
const tt_private_range *tt_private_range_at(const tt_private_ranges *ranges, uint32_t allocator, uint64_t address);
/* These two are false when memory runs out. What is added must overlap no other. */
bool tt_private_ranges_add(tt_private_ranges *ranges, tt_private_range range);
bool tt_private_ranges_remove(tt_private_ranges *ranges, uint32_t allocator, uint64_t address, uint64_t end);

#endif
