/* What the names and arguments of device work and runtime calls say, worked out once a site. */
#ifndef TT_GPU_SITES_H
#define TT_GPU_SITES_H

#include "core/trace.h"

typedef enum { TT_GPU_COMPUTE, TT_GPU_COMM, TT_GPU_MEMORY, TT_GPU_CLASSES } tt_gpu_class;

typedef struct {
    uint32_t stream; /* A string; 0 if the site names none. */
    bool known;
    bool communicates; /* A kernel. */
    bool launches;     /* A call, like the next. */
    bool synchronizes;
    int64_t bytes; /* Negative if unknown. */
} tt_gpu_site;

/* `sites` has a zeroed entry for each of the trace's. */
const tt_gpu_site *tt_gpu_site_of(tt_gpu_site *sites, const tt_names *names, uint32_t id);
/* The stream, as a string, that an argument names. 0 if there is none. */
uint32_t tt_gpu_stream_argument(const tt_names *names, uint32_t site, tt_str key);
tt_str tt_gpu_class_name(tt_gpu_class class);

static inline tt_gpu_class tt_gpu_class_of(const tt_gpu_site *site, unsigned kind)
{
    return kind != TT_EV_KERNEL ? TT_GPU_MEMORY : site->communicates ? TT_GPU_COMM : TT_GPU_COMPUTE;
}

#endif
