/* Floating-point operations, counted as torch.utils.flop_counter does: two for a multiplication and its addition. */
#ifndef TT_TORCH_FLOPS_H
#define TT_TORCH_FLOPS_H

#include "torch/arguments.h"

/* Of a matrix product, a convolution or attention. 0 for any other op, or without the arguments that it takes. */
double tt_flops(tt_str op, const tt_arguments *arguments);

#endif
