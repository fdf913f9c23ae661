/* What an op, a call or a copy is there for, and what an op's inputs are like. */
#ifndef TT_TORCH_ROLES_H
#define TT_TORCH_ROLES_H

#include "format/event.h"
#include "torch/arguments.h"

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
    TT_ROLE_NAMELESS_REGION, /* A compiled function without number or version. */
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

/* The role of a site depends on the kind of its event. */
typedef struct {
    uint8_t of_op, of_call, of_copy, of_memory; /* Each a tt_role. */
    uint8_t in_collective;                      /* A tt_comm_role. */
    bool is_aten;
} tt_roles;

tt_roles tt_roles_of(tt_str name, const tt_site *site);
/* From the name of a TT_ROLE_REGION. False for any other. */
bool tt_parse_region(tt_str name, uint32_t *function, uint32_t *version);

static inline tt_role tt_role_in(const tt_roles *roles, unsigned kind)
{
    if (kind == TT_EV_OP || kind == TT_EV_SCOPE)
        return roles->of_op;
    if (kind == TT_EV_CALL)
        return roles->of_call;
    if (kind == TT_EV_COPY)
        return roles->of_copy;
    return tt_is_memory(kind) ? roles->of_memory : TT_ROLE_NONE;
}

enum { TT_LEADING_INPUTS = 3 };

typedef struct {
    bool has_shapes, has_strides;
    bool has_list;     /* An input is a list of tensors. */
    bool has_float64;  /* An input that is not small is float64. */
    bool is_small;     /* It has shapes, and every tensor is so small that the call costs more than the data. */
    bool converts;     /* Its first two inputs have different floating-point types. */
    bool rearranges;   /* Its first two inputs have one type, and different strides. */
    uint8_t item_size; /* Of its first input. */
    uint8_t ranks[2];  /* Of its first two inputs. */
    float rows;        /* The first size of its first input. */
    double elements[TT_LEADING_INPUTS];
} tt_inputs;

tt_inputs tt_inputs_of(const tt_arguments *arguments, tt_role role);
/* Appends an op's name and its first tensors, as "aten::mm(float32[8, 4], float32[4, 2])". */
void tt_site_signature(tt_buf *out, const tt_names *names, uint32_t site);

#endif
