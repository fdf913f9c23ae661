/* How the names of some of PyTorch's own spans begin. */
#ifndef TT_TORCH_NAMES_H
#define TT_TORCH_NAMES_H

#define TT_BACKWARD_OP "autograd::engine::evaluate_function"
#define TT_MODULE_FRAME "nn.Module: "
#define TT_LOADER_FETCH "enumerate(DataLoader)#"
#define TT_PROFILER_STEP "ProfilerStep#"

#endif
