#include "analysis/memory/allocators.h"

#include "core/attribute.h"

enum { BOTH_POOLS = 1 << TT_POOL_SMALL | 1 << TT_POOL_LARGE, EVERY_POOL = (1 << TT_POOLS) - 1 };

static bool is(const tt_trace *trace, uint32_t string, const char *text)
{
    return tt_str_equal(tt_trace_string(trace, string), tt_cstr(text));
}

bool tt_allocators_init(tt_allocators *all, tt_accounts *accounts)
{
    const tt_trace *trace = accounts->query->trace;
    *all = (tt_allocators){.accounts = accounts};
    for (uint32_t id = 0; id < trace->names.sites.items.len; id++) {
        const tt_site *site = tt_names_site(&trace->names, id);
        if (site->name && site->name == site->device)
            *(is(trace, site->name, "cpu") ? &all->has_torch_cpu : &all->has_device_memory) = true;
    }
    if (!TT_EXTEND(all->confs, trace->sources.len))
        return false;
    for (size_t i = 0; i < trace->sources.len; i++)
        all->confs.at[i] = tt_conf_of_source(trace->sources.at[i], NULL);
    return TT_EXTEND(all->sites, trace->names.sites.items.len);
}

static uint32_t add_allocator(tt_allocators *all, uint32_t id, uint32_t process, bool is_cached)
{
    tt_query *q = all->accounts->query;
    const tt_source *source = q->trace->sources.at[process];
    const tt_site *site = tt_names_site(&q->trace->names, id);
    /* Tensors are in the heap too, and must not count twice. */
    bool by_name = !site->device || (all->has_torch_cpu && is(q->trace, site->name, "malloc"));
    tt_str device = tt_trace_string(q->trace, by_name ? site->name : site->device);
    if (!device.len)
        device = TT_STR("default");
    bool is_profiled = source->traits.has_profiled_memory;
    tt_allocator allocator = {
        .process = process,
        .device = tt_intern(&all->accounts->devices, device),
        .is_wanted = !q->selection.given.device.count || tt_device_matches(q->selection.given.device, device),
        .is_cached = is_cached,
        .is_profiled = is_profiled,
        .has_pools = is_cached || (is_profiled && tt_str_starts(device, TT_STR("cuda"))),
        .has_reserve = is_cached,
        .has_segments = is_cached,
        .session = TT_NONE,
    };
    uint32_t index = (uint32_t)all->all.len;
    bool ok = allocator.device != TT_NONE && TT_PUSH(all->all, allocator) &&
              tt_map_put(&all->by_name, tt_allocator_key(site), process, index);
    return ok ? index : TT_NONE;
}

static tt_memory_site read_site(const tt_names *names, uint32_t id)
{
    tt_str pool = tt_attribute_json(names, id, TT_STR("pool"));
    return (tt_memory_site){
        .block_size = strtoll(tt_attribute_json(names, id, TT_STR("block_size")).at, NULL, 10),
        .pool = tt_str_equal(pool, TT_STR("\"small\""))   ? TT_POOL_SMALL
                : tt_str_equal(pool, TT_STR("\"large\"")) ? TT_POOL_LARGE
                                                          : TT_POOL_ALL,
        .is_earlier = tt_str_equal(tt_attribute_json(names, id, TT_STR("earlier")), TT_STR("true")),
        .is_expandable = tt_str_equal(tt_attribute_json(names, id, TT_STR("expandable")), TT_STR("true")),
        .is_cached = tt_attribute_json(names, id, TT_STR("stream")).len > 0,
    };
}

const tt_memory_site *tt_learn_memory_site(tt_allocators *all, uint32_t id, uint32_t process)
{
    const tt_trace *trace = all->accounts->query->trace;
    tt_memory_site *site = &all->sites.at[id];
    if (!site->process)
        *site = read_site(&trace->names, id);
    site->allocator = tt_map_get(&all->by_name, tt_allocator_key(tt_names_site(&trace->names, id)), process);
    if (site->allocator == TT_NONE) {
        bool is_cached = site->is_cached || trace->sources.at[process]->traits.has_cached_memory;
        site->allocator = add_allocator(all, id, process, is_cached);
        if (site->allocator == TT_NONE)
            return NULL;
    }
    site->process = process + 1;
    return site;
}

/* An account knows what all the allocators on its device do. */
static void settle_knowledge(const tt_allocators *all, tt_account *account)
{
    memset(account->unknown, 0, sizeof account->unknown);
    for (const tt_allocator *a = all->all.at; a < TT_END(all->all); a++) {
        bool is_its_process = account->session == TT_NONE || all->accounts->query->steps.sessions_span_sources ||
                              all->accounts->query->steps.sessions.at[account->session].process == a->process;
        if (a->device != account->device || a->session == TT_NONE || !is_its_process)
            continue;
        bool hides_streams = a->is_profiled && a->has_pools;
        const bool unknown[TT_QUANTITIES] = {
            [TT_Q_SEGMENT] = !a->has_segments,
            [TT_Q_RESERVED_BYTES] = !a->has_reserve,
            [TT_Q_ACTIVE] = hides_streams,
            [TT_Q_ACTIVE_BYTES] = hides_streams,
            [TT_Q_REQUESTED_BYTES] = hides_streams,
            [TT_Q_INACTIVE_SPLIT] = !a->is_cached,
            [TT_Q_INACTIVE_SPLIT_BYTES] = !a->is_cached,
        };
        for (size_t quantity = 0; quantity < TT_QUANTITIES; quantity++) {
            bool by_pool = a->is_cached || (a->has_pools && quantity != TT_Q_RESERVED_BYTES);
            account->unknown[quantity] |= unknown[quantity] ? EVERY_POOL : by_pool ? 0 : BOTH_POOLS;
        }
        if (a->unlisted) { /* Its totals tell of memory in blocks that the trace never saw. */
            account->unknown_level[TT_Q_ALLOCATION] = account->unknown_level[TT_Q_ACTIVE] = EVERY_POOL;
            account->unknown_level[TT_Q_ALLOCATED_BYTES] = BOTH_POOLS;
        }
    }
}

void tt_allocator_review(tt_allocators *all, const tt_allocator *allocator)
{
    for (tt_account *account = all->accounts->all.at; account < TT_END(all->accounts->all); account++)
        if (account->device == allocator->device &&
            (account->session == allocator->session || account->session == TT_NONE))
            settle_knowledge(all, account);
}

bool tt_is_main_device(const tt_allocators *all, tt_str device)
{
    return tt_str_equal(device, TT_STR("malloc")) ? !all->has_torch_cpu
                                                  : !tt_str_equal(device, TT_STR("cpu")) || !all->has_device_memory;
}

bool tt_allocator_serve(tt_allocators *all, tt_allocator *allocator, uint32_t session)
{
    size_t accounts = all->accounts->all.len;
    bool is_new = allocator->session == TT_NONE;
    allocator->session = session;
    allocator->account = tt_account_of(all->accounts, session, allocator->device, allocator->is_wanted);
    if (allocator->account != TT_NONE && (is_new || accounts != all->accounts->all.len))
        settle_knowledge(all, &all->accounts->all.at[allocator->account]);
    return allocator->account != TT_NONE;
}

tt_memory_pool tt_pool_of_request(int64_t size)
{
    return size <= TT_MIB ? TT_POOL_SMALL : TT_POOL_LARGE;
}

/* The small pool grows by 2 MiB, and the large one by more; if it is expandable, by whole pages. */
tt_memory_pool tt_pool_of_segment(const tt_conf *conf, int64_t size, bool is_expandable)
{
    return size <= 2 * TT_MIB || (is_expandable && size % tt_large_segment(conf)) ? TT_POOL_SMALL : TT_POOL_LARGE;
}

int64_t tt_size_given(const tt_conf *conf, const tt_block *from, int64_t requested)
{
    int64_t size = tt_rounded_request(conf, requested), rest = from->size - size;
    bool splits_finely = from->pool == TT_POOL_SMALL || from->is_expandable || conf->is_expandable;
    bool splits = splits_finely ? rest >= TT_GRANULE : size < tt_max_split(conf) && rest > TT_MIB;
    return splits ? size : from->size;
}

void tt_allocators_free(tt_allocators *all)
{
    for (size_t i = 0; i < all->all.len; i++)
        free(all->all.at[i].segments.at);
    free(all->all.at);
    free(all->sites.at);
    free(all->confs.at);
    tt_map_free(&all->by_name);
}
