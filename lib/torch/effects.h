/* What a PyTorch op does besides reading its arguments and returning results. A log has only its name to tell. */
#ifndef TT_TORCH_EFFECTS_H
#define TT_TORCH_EFFECTS_H

#include "base/vec.h"

enum {
    TT_IS_OPERATOR = 1, /* One of the dispatcher's, as against a node of autograd or a region around several. */
    TT_IS_IN_PLACE = 2, /* Its writes stand for outputs, and are not just side effects. */
    TT_IS_FOREIGN = 4,  /* Not PyTorch's own: it is taken to write to its arguments if it returns nothing. */
    TT_IS_RANDOM = 8,   /* It advances the random generator. */
    TT_IS_COLLECTIVE = 16,
    TT_TELLS_PYTHON = 32, /* It hands a tensor's value to the program, on which any later op may depend. */
    TT_IS_OPAQUE = 64,    /* Compiled code, whose kernels use tensors unseen. */
};

typedef struct {
    uint32_t flags;
    uint32_t writes; /* A bit for each argument; the highest stands for all later ones too. */
} tt_effects;

/* `name` must have a NUL after it. */
tt_effects tt_effects_of(tt_str name);

#endif
