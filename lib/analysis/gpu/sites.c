#include "analysis/gpu/sites.h"

#include "core/attribute.h"
#include "util/text.h"

/* NCCL and RCCL, PyTorch's symmetric memory, and vLLM's own all-reduce. A bare "all_reduce" would also match
 * reductions within one block. */
static const char *const collectives[] = {
    "nccl", "rccl", "multimem_all_", "one_shot_all_reduce", "two_shot_all_reduce", "cross_device_reduce",
};

/* Negative unless it is all digits. */
static int64_t whole_number(tt_str json)
{
    enum { MOST_DIGITS = 18 };
    int64_t value = 0;
    for (size_t i = 0; i < json.len; i++) {
        if (json.at[i] < '0' || json.at[i] > '9' || i == MOST_DIGITS)
            return -1;
        value = value * 10 + (json.at[i] - '0');
    }
    return json.len ? value : -1;
}

uint32_t tt_gpu_stream_argument(const tt_names *names, uint32_t site, tt_str key)
{
    tt_str json = tt_attribute_json(names, site, key);
    int64_t number = whole_number(json);
    return number < 0 || number == UINT32_MAX ? 0 : tt_intern_find(&names->strings, json); /* -1 has two spellings. */
}

const tt_gpu_site *tt_gpu_site_of(tt_gpu_site *sites, const tt_names *names, uint32_t id)
{
    tt_gpu_site *site = &sites[id];
    if (TT_LIKELY(site->known))
        return site;
    tt_str name = tt_site_name(names, id);
    *site = (tt_gpu_site){.stream = tt_gpu_stream_argument(names, id, TT_STR("stream")),
                          .known = true,
                          .launches = tt_str_has(name, "Launch"),
                          .synchronizes = tt_str_has(name, "Synchronize"),
                          .bytes = whole_number(tt_attribute_json(names, id, TT_STR("bytes")))};
    for (size_t i = 0; i < TT_COUNT(collectives) && !site->communicates; i++)
        site->communicates = tt_str_has(name, collectives[i]);
    return site;
}

tt_str tt_gpu_class_name(tt_gpu_class class)
{
    static const char *const names[TT_GPU_CLASSES] = {"compute", "communication", "memory"};
    return tt_cstr(names[class]);
}
