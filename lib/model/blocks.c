#include "model/blocks.h"
#include "util/arrays.h"

static void count_split(tt_blocks *b, tt_block *block, int64_t bytes)
{
    b->splits[block->pool] += (bytes > 0) - (block->requested > 0);
    b->split_bytes[block->pool] += bytes - block->requested;
    block->requested = bytes;
}

static void recount(tt_blocks *b, uint32_t index)
{
    tt_block *block = &b->all.at[index];
    bool is_split = block->before != TT_NONE || block->after != TT_NONE;
    if (block->state == TT_BLOCK_FREE)
        count_split(b, block, is_split && !block->is_expandable ? block->size : 0);
}

static void chain(tt_blocks *b, uint32_t first, uint32_t second)
{
    if (first != TT_NONE)
        b->all.at[first].after = second;
    if (second != TT_NONE)
        b->all.at[second].before = first;
}

static void drop(tt_blocks *b, uint32_t index)
{
    tt_block *block = &b->all.at[index];
    count_split(b, block, 0);
    tt_map_take(&b->by_address, block->address, block->allocator);
    tt_blocks_recycle(b, index);
}

static bool is_free(const tt_blocks *b, uint32_t index)
{
    return index != TT_NONE && b->all.at[index].state == TT_BLOCK_FREE;
}

static void absorb_next(tt_blocks *b, uint32_t index)
{
    uint32_t next = b->all.at[index].after;
    if (!is_free(b, next))
        return;
    b->all.at[index].size += b->all.at[next].size;
    chain(b, index, b->all.at[next].after);
    drop(b, next);
}

bool tt_blocks_add_loose(tt_blocks *b, uint32_t allocator, uint64_t address, int64_t size)
{
    uint32_t index = tt_blocks_new(b);
    if (index == TT_NONE)
        return false;
    b->all.at[index] = (tt_block){.address = address, .size = size, .allocator = allocator, .state = TT_BLOCK_LIVE};
    return tt_map_put(&b->by_address, address, allocator, index);
}

int64_t tt_blocks_remove_loose(tt_blocks *b, uint32_t allocator, uint64_t address)
{
    uint32_t index = tt_map_take(&b->by_address, address, allocator);
    if (index == TT_NONE)
        return -1;
    tt_blocks_recycle(b, index);
    return b->all.at[index].size;
}

size_t tt_segment_after(const tt_segments *segments, uint64_t address)
{
    return TT_COUNT_LEADING(segments->len, i, segments->at[i].end <= address);
}

uint32_t tt_blocks_around(const tt_blocks *b, const tt_segments *segments, uint32_t allocator, uint64_t address)
{
    size_t at = tt_segment_after(segments, address);
    if (at == segments->len || segments->at[at].address > address)
        return TT_NONE;
    uint32_t index = tt_map_get(&b->by_address, segments->at[at].address, allocator);
    while (index != TT_NONE && address - b->all.at[index].address >= (uint64_t)b->all.at[index].size)
        index = b->all.at[index].after;
    return index;
}

uint32_t tt_blocks_cut(tt_blocks *b, uint32_t index, uint64_t address)
{
    uint32_t rest = tt_blocks_new(b);
    if (rest == TT_NONE || !tt_map_put(&b->by_address, address, b->all.at[index].allocator, rest))
        return TT_NONE;
    tt_block *front = &b->all.at[index], *back = &b->all.at[rest];
    *back = *front;
    front->size = (int64_t)(address - front->address);
    back->address = address;
    back->size -= front->size;
    back->requested = 0;
    back->state = TT_BLOCK_FREE;
    chain(b, rest, front->after);
    chain(b, index, rest);
    absorb_next(b, rest);
    recount(b, index);
    recount(b, rest);
    return rest;
}

bool tt_blocks_take(tt_blocks *b, uint32_t index, int64_t size)
{
    tt_block *block = &b->all.at[index];
    count_split(b, block, 0);
    block->state = TT_BLOCK_LIVE;
    return size == block->size || tt_blocks_cut(b, index, block->address + (uint64_t)size) != TT_NONE;
}

void tt_blocks_give_back(tt_blocks *b, uint32_t index)
{
    tt_block *block = &b->all.at[index];
    block->state = TT_BLOCK_FREE;
    block->requested = 0;
    absorb_next(b, index);
    if (is_free(b, block->before))
        absorb_next(b, index = block->before);
    recount(b, index);
}

static bool insert(tt_segments *segments, size_t at, tt_segment segment)
{
    if (!TT_RESERVE(*segments, segments->len + 1))
        return false;
    memmove(segments->at + at + 1, segments->at + at, (segments->len++ - at) * sizeof segment);
    segments->at[at] = segment;
    return true;
}

static void erase(tt_segments *segments, size_t at)
{
    memmove(segments->at + at, segments->at + at + 1, (--segments->len - at) * sizeof *segments->at);
}

static bool continues(const tt_blocks *b, uint32_t index, const tt_block *whole)
{
    return index != TT_NONE && b->all.at[index].in_segment && b->all.at[index].is_expandable &&
           b->all.at[index].pool == whole->pool;
}

bool tt_blocks_add_segment(tt_blocks *b, tt_segments *segments, tt_block whole)
{
    uint64_t end = whole.address + (uint64_t)whole.size;
    uint32_t before = whole.is_expandable ? tt_blocks_around(b, segments, whole.allocator, whole.address - 1) : TT_NONE;
    uint32_t after = whole.is_expandable ? tt_map_get(&b->by_address, end, whole.allocator) : TT_NONE;
    size_t at = tt_segment_after(segments, whole.address);
    uint32_t index = tt_blocks_new(b);
    if (index == TT_NONE || !insert(segments, at, (tt_segment){whole.address, end, whole.is_expandable}) ||
        !tt_map_put(&b->by_address, whole.address, whole.allocator, index))
        return false;
    whole.before = whole.after = TT_NONE;
    whole.in_segment = true;
    b->all.at[index] = whole;
    if (continues(b, after, &whole)) {
        chain(b, index, after);
        segments->at[at].end = segments->at[at + 1].end;
        erase(segments, at + 1);
    }
    if (continues(b, before, &whole)) {
        chain(b, before, index);
        segments->at[at - 1].end = segments->at[at].end;
        erase(segments, at);
    }
    tt_blocks_give_back(b, index);
    return true;
}

bool tt_blocks_unmap(tt_blocks *b, tt_segments *segments, uint32_t index, int64_t size)
{
    if (!tt_blocks_take(b, index, size))
        return false;
    tt_block gone = b->all.at[index];
    chain(b, gone.before, TT_NONE);
    chain(b, TT_NONE, gone.after);
    drop(b, index);
    size_t at = tt_segment_after(segments, gone.address);
    tt_segment rest = {gone.address + (uint64_t)size, segments->at[at].end, gone.is_expandable};
    if (gone.before == TT_NONE) {
        erase(segments, at);
    } else {
        segments->at[at++].end = gone.address;
        recount(b, gone.before);
    }
    if (gone.after == TT_NONE)
        return true;
    recount(b, gone.after);
    return insert(segments, at, rest);
}

void tt_blocks_free(tt_blocks *b)
{
    free(b->all.at);
    tt_map_free(&b->by_address);
}
