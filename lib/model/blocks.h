/* The blocks of all allocators, by address. Those in a segment of PyTorch's caching allocator are chained to their
 * neighbours, free ones included, as that allocator has them. */
#ifndef TT_MODEL_BLOCKS_H
#define TT_MODEL_BLOCKS_H

#include "base/map.h"
#include "base/vec.h"

typedef enum { TT_POOL_ALL, TT_POOL_SMALL, TT_POOL_LARGE, TT_POOLS } tt_memory_pool;

typedef enum {
    TT_BLOCK_SPARE, /* No block: a place in the array. */
    TT_BLOCK_FREE,
    TT_BLOCK_LIVE,
    TT_BLOCK_PENDING, /* Freed, but a stream may still use it. */
} tt_block_state;

typedef struct {
    uint64_t address;
    int64_t size;
    int64_t requested; /* In a free block, what it has added to the inactive splits. */
    uint32_t before, after;
    uint32_t allocator, account, session;
    uint8_t state, pool;
    bool in_segment, is_expandable;
} tt_block;

typedef struct {
    uint64_t address, end;
    bool is_expandable;
} tt_segment;

typedef TT_VEC(tt_segment) tt_segments; /* By address. Expandable ones that touch are one. */

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_block) all;
    uint32_t spare; /* Plus one. */
    tt_map by_address;
    /* Changes to the free blocks that share a segment with others, for the caller to take. */
    int64_t splits[TT_POOLS], split_bytes[TT_POOLS];
} tt_blocks;

/* Functions that give an index give TT_NONE when memory runs out. Any of them may move the array. */
static inline uint32_t tt_blocks_new(tt_blocks *blocks)
{
    uint32_t index = blocks->spare - 1;
    if (blocks->spare)
        blocks->spare = blocks->all.at[index].after;
    else if (blocks->all.len < TT_NONE && TT_RESERVE(blocks->all, blocks->all.len + 1))
        index = (uint32_t)blocks->all.len++;
    return index;
}

/* The caller has taken it out of the map and the chain. */
static inline void tt_blocks_recycle(tt_blocks *blocks, uint32_t index)
{
    blocks->all.at[index].state = TT_BLOCK_SPARE;
    blocks->all.at[index].after = blocks->spare;
    blocks->spare = index + 1;
}

/* For a caller that follows no segments. The first is false when memory runs out; its address must not be in use. */
bool tt_blocks_add_loose(tt_blocks *blocks, uint32_t allocator, uint64_t address, int64_t size);
/* Gives the size of the block that was at the address, or -1 if there was none. */
int64_t tt_blocks_remove_loose(tt_blocks *blocks, uint32_t allocator, uint64_t address);

/* The block of these segments that has the address in it, or TT_NONE. */
uint32_t tt_blocks_around(const tt_blocks *blocks, const tt_segments *segments, uint32_t allocator, uint64_t address);
/* Ends a block at `address`, and gives the free block that begins there. */
uint32_t tt_blocks_cut(tt_blocks *blocks, uint32_t index, uint64_t address);
/* Takes the first `size` bytes of a free block for use. */
bool tt_blocks_take(tt_blocks *blocks, uint32_t index, int64_t size);
/* Makes a block free, and one with its free neighbours. */
void tt_blocks_give_back(tt_blocks *blocks, uint32_t index);

/* The first segment that ends after the address. */
size_t tt_segment_after(const tt_segments *segments, uint64_t address);
/* `whole` is its one free block, and overlaps no other. */
bool tt_blocks_add_segment(tt_blocks *blocks, tt_segments *segments, tt_block whole);
/* Takes the first `size` bytes of a free block out of their segment. */
bool tt_blocks_unmap(tt_blocks *blocks, tt_segments *segments, uint32_t index, int64_t size);
void tt_blocks_free(tt_blocks *blocks);

#endif
