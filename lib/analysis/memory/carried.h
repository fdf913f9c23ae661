/* Finds the tensor that carries an autograd graph from step to step, as in `total += loss`. Such a graph keeps no
 * tensors once its backward pass has run, so it shows only as growth of the process or of its heap. */
#ifndef TT_MEMORY_CARRIED_H
#define TT_MEMORY_CARRIED_H

#include "analysis/memory/owners.h"

typedef struct {
    uint32_t steps;     /* In which one of the owner's blocks was carried on. */
    uint32_t last_step; /* Plus one. */
} tt_carries;

/* Of one process. Zero-initialised means empty. */
typedef struct {
    tt_map by_owner;
    TT_VEC(tt_carries) counts;
    /* The latest op that may have carried a graph on. Only a later op shows whether it added to one. */
    uint64_t op, node;
    uint32_t op_owner, op_step;
    /* The owner that was carried on in most steps. */
    uint32_t owner, steps;
} tt_carried;

/* Takes each block that an outermost op reads. False when memory runs out. */
bool tt_carried_see(tt_carried *carried, const tt_owners *owners, const tt_origin_of_block *block);
void tt_carried_free(tt_carried *carried);

#endif
