#include "torch/traits.h"

#include "core/attribute.h"
#include "format/event.h"
#include "torch/flops.h"
#include "torch/names.h"
#include "util/text.h"

const char *const tt_phase_names[] = {"(no phase)", "data", "forward", "backward", "optimizer"};

#define STARTS(name, ...) tt_str_starts_any(name, (const char *const[]){__VA_ARGS__, NULL})

static bool moves_data(tt_str name)
{
    static const char still[] =
        " t transpose permute view view_as reshape _unsafe_view _reshape_alias as_strided as_strided_ expand expand_as"
        " select slice narrow split split_with_sizes chunk unbind squeeze squeeze_ unsqueeze unsqueeze_ flatten "
        "unflatten"
        " detach detach_ alias lift_fresh to contiguous type_as resize_ resize_as_ set_ empty empty_like empty_strided"
        " new_empty new_empty_strided item is_nonzero result_type resolve_conj resolve_neg numpy_T size is_same_size"
        " record_stream broadcast_tensors dropout ";
    tt_str op = name;
    if (!tt_cut_prefix(&op, "aten::"))
        return STARTS(name, "triton_", "c10d::");
    for (const char *at = still;
         op.len && (at = memmem(at + 1, (size_t)(still + sizeof still - at - 1), op.at, op.len));)
        if (at[-1] == ' ' && at[op.len] == ' ')
            return false;
    return true;
}

/* PyTorch's own have a name space, or a number after "Backward". What is left is a torch.autograd.Function. */
static unsigned impl_of(tt_str name, const tt_site *site, tt_str category)
{
    if (STARTS(name, "Torch-Compiled Region", "CompiledFunction", "## Call CompiledFxGraph", "triton_", "cpp_fused"))
        return TT_IMPL_COMPILED;
    bool is_pytorch = tt_str_equal(category, TT_STR("cpu_op")) && !site->type && name.len;
    bool is_own = tt_str_has(name, "::") || STARTS(name, "TorchDynamo", "record_param_comms", "detach") ||
                  (is_pytorch && name.at[name.len - 1] >= '0' && name.at[name.len - 1] <= '9');
    return is_pytorch && !is_own ? TT_IMPL_PYTHON : TT_IMPL_C;
}

tt_training_phase tt_recorded_phase(const tt_names *names, uint32_t site)
{
    tt_str json = tt_attribute_json(names, site, TT_STR("phase"));
    for (unsigned phase = TT_IN_DATA; phase <= TT_IN_OPTIMIZER && json.len > 2; phase++)
        if (tt_str_equal((tt_str){json.at + 1, json.len - 2}, tt_cstr(tt_phase_names[phase])))
            return phase;
    return TT_IN_NO_PHASE;
}

/* Before PyTorch 1.10, nodes such as "ReluBackward1" have no op of the engine's around them. */
static bool is_backward(tt_str name)
{
    const tt_str word = TT_STR("Backward");
    if (STARTS(name, TT_BACKWARD_OP, "torch::autograd::"))
        return true;
    name.len -= name.len && name.at[name.len - 1] >= '0' && name.at[name.len - 1] <= '9';
    return name.len > word.len && !memchr(name.at, ' ', name.len) && tt_str_ends(name, word);
}

tt_training_phase tt_phase_begun_by(tt_str name)
{
    return is_backward(name)                                         ? TT_IN_BACKWARD
           : STARTS(name, "Optimizer.step#", "Optimizer.zero_grad#") ? TT_IN_OPTIMIZER
           : STARTS(name, TT_LOADER_FETCH)                           ? TT_IN_DATA
                                                                     : TT_IN_NO_PHASE;
}

tt_traits tt_traits_of(const tt_names *names, uint32_t id, unsigned kind)
{
    const tt_site *site = tt_names_site(names, id);
    tt_str name = tt_names_string(names, site->name);
    tt_arguments arguments = kind == TT_EV_OUTPUT ? tt_arguments_of_result(names, id) : tt_arguments_of(names, id);
    tt_buf shapes = {0};
    tt_str op = tt_is_device_work(kind) ? tt_attribute_json(names, id, TT_STR(TT_CAPTURED_OP)) : TT_STR("");
    name = op.len > 2 ? (tt_str){op.at + 1, op.len - 2} : name;
    tt_arguments_text(&shapes, &arguments, false);
    tt_traits traits = {
        .flops = tt_flops(name, &arguments),
        .bytes = tt_arguments_bytes(&arguments),
        .shapes = tt_hash(tt_buf_view(&shapes)),
        .impl = (uint8_t)impl_of(name, site, tt_names_string(names, site->category)),
        .phase = (uint8_t)tt_recorded_phase(names, id),
        .begins = (uint8_t)tt_phase_begun_by(name),
        .is_region = STARTS(name, "Torch-Compiled Region", "CompiledFunction", "## Call CompiledFxGraph", "prim::Loop",
                            "while_loop", "scan", "ScanAutogradOp", "MapAutogradOp"),
        .moves_data = moves_data(name),
        .is_captured =
            op.len || (tt_is_device_work(kind) && tt_attribute_json(names, id, TT_STR(TT_CAPTURED_MODULE)).len),
        .begins_op = op.len && tt_str_equal(tt_attribute_json(names, id, TT_STR(TT_CAPTURED_PLACE)), TT_STR("0")),
        .is_known = true,
    };
    traits.bytes = traits.bytes > 0 && traits.bytes < 0x1p62 ? traits.bytes : 0;
    tt_arguments_free(&arguments);
    free(shapes.at);
    return traits;
}

void tt_running_phases(const tt_names *names, uint32_t *first, uint32_t *last)
{
    *first = *last = TT_NONE;
    bool has_end = false;
    for (uint32_t i = 0; i < names->phases.len; i++) {
        tt_str name = tt_names_string(names, names->phases.at[i].name);
        if (!(names->phases.at[i].flags & TT_PHASE_COLUMN))
            continue;
        if (*first == TT_NONE || tt_str_equal(name, TT_STR("running")) || tt_str_equal(name, TT_STR("task_start")))
            *first = i;
        else if (!has_end)
            *last = i;
        has_end |= tt_str_equal(name, TT_STR("done"));
    }
}
