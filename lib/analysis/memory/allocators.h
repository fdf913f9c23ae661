/* Which allocator a memory event is of, and what its source can tell about it. */
#ifndef TT_MEMORY_ALLOCATORS_H
#define TT_MEMORY_ALLOCATORS_H

#include "analysis/memory/accounts.h"
#include "analysis/memory/conf.h"
#include "model/blocks.h"

typedef struct {
    uint32_t process, device;
    bool is_wanted;
    bool is_cached;   /* PyTorch's caching allocator, with its segments and the sizes that were asked for. */
    bool is_profiled; /* Seen through torch.profiler: real sizes, perhaps totals, perhaps no addresses. */
    bool has_pools;
    bool has_reserve, has_segments;
    int64_t allocated, reserved, segment_count;
    int64_t unlisted; /* The part of `allocated` that is in no known block. */
    tt_segments segments;
    uint32_t session, account; /* The last that it served. */
} tt_allocator;

typedef struct {
    uint32_t process, allocator; /* The process is plus one. */
    int64_t block_size;          /* The real one, where the source knows it. */
    uint8_t pool;                /* TT_POOL_ALL if it does not say. */
    bool is_earlier, is_expandable, is_cached;
} tt_memory_site;

/* Set `accounts`, and zero the rest. */
typedef struct {
    tt_accounts *accounts;
    TT_VEC(tt_allocator) all;
    tt_map by_name;
    TT_VEC(tt_memory_site) sites;
    TT_VEC(tt_conf) confs;                 /* By process: the settings in force. */
    bool has_torch_cpu, has_device_memory; /* The trace has such an allocator. */
} tt_allocators;

/* False when memory runs out. Call tt_allocators_free either way. */
bool tt_allocators_init(tt_allocators *allocators, tt_accounts *accounts);
const tt_memory_site *tt_learn_memory_site(tt_allocators *allocators, uint32_t id, uint32_t process);

/* NULL when memory runs out. */
static inline const tt_memory_site *tt_memory_site_of(tt_allocators *allocators, uint32_t site, uint32_t process)
{
    const tt_memory_site *known = &allocators->sites.at[site];
    return TT_LIKELY(known->process == process + 1) ? known : tt_learn_memory_site(allocators, site, process);
}

/* The accelerators if there are any, or else the CPU's tensors, or else whatever there is. */
bool tt_is_main_device(const tt_allocators *allocators, tt_str device);
/* Sets the allocator's `account`. False when memory runs out. */
bool tt_allocator_serve(tt_allocators *allocators, tt_allocator *allocator, uint32_t session);
/* Call it when an event has shown that the source gives more, or less, than was thought. */
void tt_allocator_review(tt_allocators *allocators, const tt_allocator *allocator);

static inline const tt_conf *tt_allocator_conf(const tt_allocators *allocators, const tt_allocator *allocator)
{
    return &allocators->confs.at[allocator->process];
}

/* PyTorch's rules: the pool of a request or a segment, and the size of the block that is cut from a free one. */
tt_memory_pool tt_pool_of_request(int64_t size);
tt_memory_pool tt_pool_of_segment(const tt_conf *conf, int64_t size, bool is_expandable);
int64_t tt_size_given(const tt_conf *conf, const tt_block *from, int64_t requested);
void tt_allocators_free(tt_allocators *allocators);

#endif
