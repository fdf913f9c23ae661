/* Names for what happens on a device, with the categories and attributes of PyTorch's traces. */
#ifndef TT_CUPTI_WORK_H
#define TT_CUPTI_WORK_H

#include <tracetool/adapter.h>

#define TT_UNKNOWN_DEVICE UINT32_MAX

typedef struct {
    tt_name op, module;
    uint32_t place; /* Among the op's nodes. */
} tt_node_origin;

/* Compared as bytes, so it has no padding. */
typedef struct {
    uint32_t kind; /* A tt_span_kind. */
    uint32_t device, context, stream;
    int32_t grid[3], block[3];
    uint32_t registers, shared_memory;
    uint64_t bytes;
    uint64_t graph_node;
    uint32_t graph;
    tt_node_origin origin;
} tt_work;

/* Loads the demangler, which is not safe within CUPTI's callbacks. */
void tt_work_prepare(void);
/* `title` may be mangled. The names are bounded, by giving later ones less detail. One thread at a time. */
tt_name tt_work_name(const char *title, const tt_work *work);

static inline void tt_tell_of_too_many_nodes(void)
{
    tt_notice("cuda.graphs", "there are too many nodes of CUDA graphs; new ones are not charged to their ops");
}

#endif
