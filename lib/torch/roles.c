#include "torch/roles.h"

#include <math.h>

#include "core/attribute.h"
#include "torch/collectives.h"
#include "torch/names.h"
#include "util/text.h"

enum { FEWEST_ELEMENTS = 1 << 14 };

/* Each list has a space on both sides of every word. */
typedef struct {
    tt_role role;
    const char *words;
} word_list;

static const word_list aten_ops[] = {
    {TT_ROLE_VIEW, " t transpose permute view expand unsqueeze squeeze detach numpy_T mT "},
    {TT_ROLE_RESHAPE, " reshape "},
    {TT_ROLE_CONTIGUOUS, " contiguous "},
    {TT_ROLE_CLONE, " clone "},
    {TT_ROLE_COPY, " copy "},
    {TT_ROLE_CAST, " to type_as _to_copy "},
    {TT_ROLE_PRODUCT, " linear matmul mm bmm mv addmm addmv addbmm baddbmm einsum scaled_dot_product_attention "},
    {TT_ROLE_MATH, " pow float_power exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh "
                   "tanh asinh acosh atanh erf erfc erfinv lgamma digamma polygamma i0 fmod remainder "},
    {TT_ROLE_RANDOM, " bernoulli normal uniform random exponential geometric cauchy log_normal poisson multinomial "
                     "_standard_gamma "},
    {0},
};

/* Without "cuda", "cu" or "hip". */
static const word_list device_calls[] = {
    {TT_ROLE_WAIT, " DeviceSynchronize StreamSynchronize EventSynchronize CtxSynchronize Memcpy MemcpyWithStream "
                   "MemcpyDtoH MemcpyHtoD "},
    {TT_ROLE_ASYNC_COPY, " MemcpyAsync MemcpyDtoHAsync MemcpyHtoDAsync "},
    {TT_ROLE_MALLOC, " Malloc MallocHost HostAlloc HostMalloc MemAlloc MemCreate MemMap MemSetAccess "},
    {TT_ROLE_FREE, " Free FreeHost HostFree MemFree MemRelease MemUnmap "},
    {0},
};

static bool take_number(tt_str *text, uint32_t *number)
{
    size_t before = text->len;
    for (*number = 0; text->len && *text->at >= '0' && *text->at <= '9'; text->at++, text->len--)
        *number = *number * 10 + (uint32_t)(*text->at - '0');
    return text->len < before;
}

static tt_role role_among(const word_list *lists, tt_str name)
{
    for (; lists->role; lists++)
        if (tt_is_among_words(name, lists->words))
            return lists->role;
    return TT_ROLE_NONE;
}

bool tt_parse_region(tt_str name, uint32_t *function, uint32_t *version)
{
    return tt_cut_prefix(&name, TT_COMPILED_REGION ": ") && take_number(&name, function) && tt_cut_prefix(&name, "/") &&
           take_number(&name, version);
}

static tt_role role_of_op(tt_str name)
{
    uint32_t function, version;
    if (tt_cut_prefix(&name, "aten::")) {
        tt_cut_suffix(&name, "_"); /* In place. */
        return role_among(aten_ops, name);
    }
    if (tt_str_starts(name, TT_STR(TT_COMPILED_REGION)))
        return tt_parse_region(name, &function, &version) ? TT_ROLE_REGION : TT_ROLE_NAMELESS_REGION;
    if (tt_str_starts(name, TT_STR("autograd::engine::")))
        return TT_ROLE_BACKWARD;
    if (tt_str_starts(name, TT_STR(TT_LOADER_FETCH)))
        return TT_ROLE_FETCH;
    return tt_str_starts(name, TT_STR("TorchDynamo Cache Lookup")) ? TT_ROLE_LOOKUP : TT_ROLE_NONE;
}

static tt_role role_of_call(tt_str name)
{
    if (!tt_cut_prefix(&name, "cuda") && !tt_cut_prefix(&name, "cu") && !tt_cut_prefix(&name, "hip"))
        return TT_ROLE_NONE;
    const char *suffix = memchr(name.at, '_', name.len); /* Such as "_v2" or "_ptsz". */
    return role_among(device_calls, suffix ? tt_str_between(name.at, suffix) : name);
}

tt_roles tt_roles_of(tt_str name, const tt_site *site)
{
    tt_roles roles = {.of_op = (uint8_t)role_of_op(name),
                      .of_call = (uint8_t)role_of_call(name),
                      .in_collective = (uint8_t)tt_comm_role_of(name),
                      .is_aten = tt_str_starts(name, TT_STR("aten::"))};
    if (tt_str_has(name, "Pageable"))
        roles.of_copy = TT_ROLE_PAGEABLE;
    else if (tt_str_has(name, "Host"))
        roles.of_copy = TT_ROLE_HOST_COPY;
    if (site->name == site->device) /* The heap, which lies under tensors, has a name. */
        roles.of_memory = tt_str_equal(name, TT_STR("cpu")) ? TT_ROLE_HOST_MEMORY : TT_ROLE_DEVICE_MEMORY;
    return roles;
}

static const char *type_at(const json_t *types, size_t index)
{
    const char *type = json_string_value(json_array_get(types, index));
    return type ? type : "";
}

/* 0 for a type that is not floating-point. */
static unsigned float_size(const char *type)
{
    if (strcmp(type, "double") == 0)
        return 8;
    if (strcmp(type, "float") == 0)
        return 4;
    return strcmp(type, "c10::Half") == 0 || strcmp(type, "c10::BFloat16") == 0 ? 2 : 0;
}

static unsigned item_size(const char *type)
{
    if (float_size(type))
        return float_size(type);
    if (strstr(type, "complex"))
        return strstr(type, "double") ? 16 : 8;
    if (strstr(type, "long"))
        return 8;
    if (strstr(type, "short"))
        return 2;
    return strcmp(type, "int") == 0 ? 4 : 1;
}

static void read_copy(tt_inputs *inputs, const tt_arguments *a)
{
    const char *to = type_at(a->types, 0), *from = type_at(a->types, 1);
    const json_t *strides = json_array_get(a->strides, 0);
    bool same_type = strcmp(to, from) == 0;
    inputs->item_size = (uint8_t)item_size(to);
    inputs->converts = !same_type && float_size(to) && float_size(from);
    inputs->has_strides = json_array_size(strides) > 0;
    inputs->rearranges = inputs->has_strides && same_type && !json_equal(strides, json_array_get(a->strides, 1));
}

tt_inputs tt_inputs_of(const tt_arguments *a, tt_role role)
{
    tt_inputs inputs = {.has_shapes = json_array_size(a->types) && json_array_size(a->dims)};
    inputs.is_small = inputs.has_shapes;
    for (size_t i = 0; i < json_array_size(a->dims); i++) {
        double elements = tt_argument_elements(a, i);
        if (!(elements > 0 && elements < 0x1p48)) /* It is no tensor. */
            elements = 0;
        if (i < TT_LEADING_INPUTS)
            inputs.elements[i] = elements;
        inputs.has_list |= strcmp(type_at(a->types, i), "TensorList") == 0;
        inputs.has_float64 |= elements >= FEWEST_ELEMENTS && float_size(type_at(a->types, i)) == 8;
        inputs.is_small &= elements < FEWEST_ELEMENTS;
    }
    for (size_t i = 0; i < TT_COUNT(inputs.ranks); i++)
        inputs.ranks[i] = (uint8_t)TT_MIN(tt_argument_rank(a, i), UINT8_MAX);
    inputs.rows = inputs.elements[0] ? (float)fmin(tt_argument_size(a, 0, 0), inputs.elements[0]) : 0;
    if (role == TT_ROLE_COPY)
        read_copy(&inputs, a);
    return inputs;
}

void tt_site_signature(tt_buf *out, const tt_names *names, uint32_t site)
{
    enum { LONGEST = 80 };
    tt_arguments a = tt_arguments_of(names, site);
    tt_buf tensors = {0};
    tt_arguments_text(&tensors, &a, false);
    tt_buf_str(out, tt_site_name(names, site));
    const char *last = tensors.len ? memrchr(tensors.at, ']', TT_MIN(tensors.len, LONGEST)) : NULL;
    if (last)
        tt_buf_printf(out, "(%.*s%s)", (int)(last + 1 - tensors.at), tensors.at, tensors.len > LONGEST ? ", ..." : "");
    out->failed |= tensors.failed;
    free(tensors.at);
    tt_arguments_free(&a);
}
