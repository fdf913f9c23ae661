#include "torch/effects.h"

#include <fnmatch.h>

#define EVERY UINT32_MAX

/* The first match counts. */
static const struct {
    const char *glob;
    tt_effects effects;
} known[] = {
    {"aten::*backward*", {0}},
    {"aten::_fused_ada*_", {TT_IS_IN_PLACE, EVERY}},
    {"aten::_fused_sgd_", {TT_IS_IN_PLACE, EVERY}},
    {"aten::_amp_*_", {TT_IS_IN_PLACE, EVERY}},
    {"aten::__i*shift__", {TT_IS_IN_PLACE, 1}},
    {"aten::__iand__", {TT_IS_IN_PLACE, 1}},
    {"aten::__ior__", {TT_IS_IN_PLACE, 1}},
    {"aten::__ixor__", {TT_IS_IN_PLACE, 1}},
    /* Running statistics and observers. */
    {"aten::batch_norm_update_stats", {0, 1 << 1 | 1 << 2}},
    {"aten::*batch_norm*", {0, 1 << 3 | 1 << 4}},
    {"aten::instance_norm", {0, 1 << 3 | 1 << 4}},
    {"aten::*fused_moving_avg_obs*", {0, EVERY << 3}},
    /* It may take the gradient itself for the parameter's, with no op to show for it. */
    {"torch::autograd::AccumulateGrad", {0, 1}},

    {"aten::rrelu_with_noise*", {TT_IS_RANDOM, 1 << 1}},
    {"aten::rand*", {TT_IS_RANDOM, 0}},
    {"aten::bernoulli*", {TT_IS_RANDOM, 0}},
    {"aten::*normal", {TT_IS_RANDOM, 0}},
    {"aten::*normal_", {TT_IS_RANDOM, 0}},
    {"aten::uniform*", {TT_IS_RANDOM, 0}},
    {"aten::exponential*", {TT_IS_RANDOM, 0}},
    {"aten::geometric*", {TT_IS_RANDOM, 0}},
    {"aten::cauchy*", {TT_IS_RANDOM, 0}},
    {"aten::poisson", {TT_IS_RANDOM, 0}},
    {"aten::*nomial", {TT_IS_RANDOM, 0}},
    {"aten::_standard_gamma", {TT_IS_RANDOM, 0}},
    {"aten::_sample_dirichlet", {TT_IS_RANDOM, 0}},
    {"aten::native_dropout", {TT_IS_RANDOM, 0}},
    {"aten::_fused_dropout", {TT_IS_RANDOM, 0}},
    /* These have dropout built in, and its rate is not recorded. */
    {"aten::_scaled_dot_product_*_attention*", {TT_IS_RANDOM, 0}},
    {"aten::_*_attention_forward", {TT_IS_RANDOM, 0}},
    {"aten::_cudnn_rnn", {TT_IS_RANDOM, 0}},
    {"aten::miopen_rnn", {TT_IS_RANDOM, 0}},

    {"*c10d*::*", {TT_IS_COLLECTIVE, EVERY}},
    {"record_param_comms", {TT_IS_COLLECTIVE, EVERY}},

    {"aten::item", {TT_TELLS_PYTHON, 0}},
    {"aten::_local_scalar_dense", {TT_TELLS_PYTHON, 0}},
    {"aten::is_nonzero", {TT_TELLS_PYTHON, 0}},
    {"aten::equal", {TT_TELLS_PYTHON, 0}},
    {"aten::allclose", {TT_TELLS_PYTHON, 0}},
    {"aten::resolve_conj", {TT_TELLS_PYTHON, 0}}, /* All that tolist() and numpy() show. */

    {"Torch-Compiled Region*", {TT_IS_OPAQUE, 0}},
    {"CompiledFunction*", {TT_IS_OPAQUE, 0}},
    {"triton_*", {TT_IS_OPAQUE, 0}},
};

tt_effects tt_effects_of(tt_str name)
{
    size_t i = 0;
    while (i < TT_COUNT(known) && fnmatch(known[i].glob, name.at, 0) != 0)
        i++;
    tt_effects effects = i < TT_COUNT(known) ? known[i].effects : (tt_effects){0};
    if (!strstr(name.at, "::") || strstr(name.at, "autograd::"))
        return effects;
    effects.flags |= TT_IS_OPERATOR;
    if (!tt_str_starts(name, TT_STR("aten::")) && !tt_str_starts(name, TT_STR("profiler::")))
        effects.flags |= TT_IS_FOREIGN;
    if (name.at[name.len - 1] == '_' && name.at[name.len - 2] != '_') {
        effects.flags |= TT_IS_IN_PLACE;
        effects.writes |= 1;
    }
    return effects;
}
