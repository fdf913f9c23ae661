/* The settings of PyTorch's CUDA caching allocator, as PYTORCH_CUDA_ALLOC_CONF writes them, and the sizes they give. */
#ifndef TT_MEMORY_CONF_H
#define TT_MEMORY_CONF_H

#include "core/trace.h"

#define TT_MIB (INT64_C(1) << 20)
enum { TT_GRANULE = 512, TT_SIZE_CLASSES = 16 };

/* Zero-initialised means the defaults. */
typedef struct {
    int64_t max_split_mb, max_rounding_mb, large_segment_mb;
    /* By the request's size: under 2 MiB, under 4 MiB and so on. */
    int32_t divisions[TT_SIZE_CLASSES];
    double gc_threshold;
    bool is_expandable;
} tt_conf;

typedef struct {
    char text[512];
} tt_conf_text;

tt_status tt_conf_parse(const char *text, tt_conf *out, tt_error *err);
/* The settings that a source began with. Those that are not modelled are passed over, and told in `notes` if given. */
tt_conf tt_conf_of_source(const tt_source *source, tt_notes *notes);
/* Whether it is the site of a mark that says that the program changed its settings. If so, sets `*out` to them. */
bool tt_conf_of_mark(const tt_names *names, uint32_t site, tt_conf *out);
/* Equal settings give equal text; "default" for none. */
tt_conf_text tt_conf_words(const tt_conf *conf);

static inline int64_t tt_rounded_request(const tt_conf *conf, int64_t size)
{
    size = TT_MAX(size, 1);
    int log = 63 - __builtin_clzll((uint64_t)size);
    int64_t divisions = conf->divisions[TT_MIN(TT_MAX(log - 20, 0), TT_SIZE_CLASSES - 1)], unit = TT_GRANULE;
    if (divisions > 1 && size > TT_GRANULE * divisions)
        unit = INT64_C(1) << (log - __builtin_ctzll((uint64_t)divisions));
    return (size + unit - 1) & -unit;
}

static inline int64_t tt_max_split(const tt_conf *conf)
{
    return conf->max_split_mb ? conf->max_split_mb * TT_MIB : INT64_MAX;
}

/* Also the page of the large pool's expandable segments. */
static inline int64_t tt_large_segment(const tt_conf *conf)
{
    return (conf->large_segment_mb ? conf->large_segment_mb : 20) * TT_MIB;
}

/* Of the plain segment that a rounded request takes from the device. */
static inline int64_t tt_segment_size(const tt_conf *conf, int64_t size)
{
    if (size <= TT_MIB)
        return 2 * TT_MIB;
    return size < 10 * TT_MIB ? tt_large_segment(conf) : (size + 2 * TT_MIB - 1) & -(2 * TT_MIB);
}

#endif
