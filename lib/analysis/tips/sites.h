/* What a site means to the tips: worked out once, from its name and its arguments. */
#ifndef TT_TIPS_SITES_H
#define TT_TIPS_SITES_H

#include "format/names.h"

typedef enum {
    TT_ROLE_NONE,
    /* Ops, and ranges. */
    TT_ROLE_VIEW,
    TT_ROLE_RESHAPE, /* A view if it can be, or else a copy. */
    TT_ROLE_CONTIGUOUS,
    TT_ROLE_CLONE,
    TT_ROLE_COPY,
    TT_ROLE_CAST,
    TT_ROLE_PRODUCT,
    TT_ROLE_MATH,
    TT_ROLE_RANDOM,
    TT_ROLE_BACKWARD,
    TT_ROLE_FETCH,
    TT_ROLE_LOOKUP,          /* torch.compile checks its guards; if they all fail, it compiles next. */
    TT_ROLE_REGION,          /* A compiled function, with its number and its version. */
    TT_ROLE_NAMELESS_REGION, /* One without them. */
    /* Calls. */
    TT_ROLE_WAIT,
    TT_ROLE_ASYNC_COPY,
    TT_ROLE_MALLOC,
    TT_ROLE_FREE,
    /* Device work. */
    TT_ROLE_PAGEABLE,
    TT_ROLE_HOST_COPY, /* Does not say whether the host's memory is pinned. */
    /* Allocators of tensors. */
    TT_ROLE_HOST_MEMORY,
    TT_ROLE_DEVICE_MEMORY,
} tt_role;

enum { TT_LEADING_INPUTS = 3 };

typedef struct {
    uint8_t kind; /* Of the events that it was worked out for. */
    uint8_t role;
    bool is_aten, has_place, has_shapes, has_strides;
    bool has_list;     /* Of tensors. */
    bool has_float64;  /* In a tensor that is not small. */
    bool is_small;     /* It has shapes, and every tensor is so small that the call costs more than the data. */
    bool converts;     /* Its first two inputs have different floating-point types. */
    bool rearranges;   /* They have one type, and different strides. */
    uint8_t item_size; /* Of its first input. */
    uint32_t function, version; /* Of a region. */
    double elements[TT_LEADING_INPUTS];
} tt_site_facts;

tt_site_facts tt_site_facts_of(const tt_names *names, uint32_t id, unsigned kind);
/* Appends an op's name and its first tensors, as "aten::mm(float32[8, 4], float32[4, 2])". */
void tt_site_signature(tt_buf *out, const tt_names *names, uint32_t site);

#endif
