/* What every op does: gets memory for its result, computes, and frees the inputs that no other op needs. */
#ifndef OP_H
#define OP_H

#include "kernels.h"
#include "pool.h"

typedef struct {
    tt_name name;
    uint32_t failures; /* Of its requests for memory, this time round. */
} op;

void op_define_phases(void);
/* An op named "<owner>/<what><layer>". */
op op_define(const char *owner, const char *what, int layer, const char *kernel);

/* Returns the memory for the op's result. */
matrix op_start(op *o, pool *memory, size_t rows, size_t columns);
/* Frees `used_up`, which may be NULL. */
void op_finish(op *o, pool *memory, float *used_up);

#endif
