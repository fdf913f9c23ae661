/* PyTorch's read "NAME, seq = 7, op_id = 12, sizes = [[2, 3], []], input_op_ids = [...]", each part but NAME optional.
 */
#include "read/common/nvtx_range.h"
#include "torch/names.h"
#include "util/text.h"

enum { SEQUENCE, OP_ID, SIZES, INPUT_IDS, PARTS };

/* Returns the name. A part that is absent has no address. */
static tt_str split(tt_str text, tt_str parts[PARTS])
{
    static const char *const labels[PARTS] = {", seq = ", ", op_id = ", ", sizes = ", ", input_op_ids = "};
    for (size_t i = PARTS; i--;) {
        const char *at = memmem(text.at, text.len, labels[i], strlen(labels[i]));
        parts[i] = at ? tt_str_between(at + strlen(labels[i]), text.at + text.len) : (tt_str){0};
        if (at)
            text.len = (size_t)(at - text.at);
    }
    return text;
}

/* record_function's ranges are numbered too. An op has a name space in lower case, or is one of a few others. */
static bool names_an_op(tt_str name)
{
    size_t i = 0;
    while (i < name.len && ((name.at[i] >= 'a' && name.at[i] <= 'z') || tt_is_digit(name.at[i]) || name.at[i] == '_'))
        i++;
    return (i && tt_str_starts((tt_str){name.at + i, name.len - i}, TT_STR("::"))) ||
           tt_str_equal(name, TT_STR("detach")) || tt_str_equal(name, TT_STR("detach_")) ||
           tt_str_equal(name, TT_STR("record_param_comms")) || tt_str_starts(name, TT_STR("triton_"));
}

static void add_sizes(tt_namer *namer, tt_str sizes)
{
    enum { PADDING = 32 };
    tt_buf copy = {0};
    tt_buf_str(&copy, sizes);
    char *end = tt_buf_room(&copy, PADDING);
    namer->failed |= copy.failed;
    if (end && tt_json_any_value(&(tt_json){.end = memset(end, 0, PADDING)}, copy.at) == end)
        tt_namer_attr(namer, (tt_json_member){TT_STR("Input Dims"), tt_buf_view(&copy)});
    free(copy.at);
}

void tt_name_nvtx_range(tt_namer *namer, tt_str text, tt_event *event)
{
    tt_str parts[PARTS], name = split(text, parts), step = name;
    int64_t number;
    if (tt_cut_prefix(&step, TT_PROFILER_STEP) && tt_json_integer(step, &number)) {
        event->kind = TT_EV_ITER_START;
        tt_set_step(event, number);
        return;
    }
    if (parts[OP_ID].at && tt_json_integer(parts[OP_ID], &number))
        tt_set_value(event, TT_V_EXTERNAL_ID, number);
    bool in_autograd = parts[SEQUENCE].at && tt_json_integer(parts[SEQUENCE], &number);
    if (in_autograd && number >= 0)
        tt_set_value(event, TT_V_SEQUENCE, number);
    bool is_pytorchs = in_autograd || tt_has_value(event, TT_V_EXTERNAL_ID) || tt_str_starts(name, TT_STR("aten::"));
    if (!is_pytorchs)
        name = text;
    bool is_op = is_pytorchs && (tt_has_value(event, TT_V_SEQUENCE) || names_an_op(name));
    event->kind = is_op ? TT_EV_OP : TT_EV_SCOPE;
    bool is_backward = in_autograd && tt_str_has(name, "Backward");
    uint64_t site;
    tt_key_begin(namer, (char)(is_backward ? 'B' : is_op ? 'O' : 'S'));
    tt_key_add(namer, name);
    tt_key_add(namer, parts[SIZES]);
    if (!tt_namer_recall(namer, &site)) {
        if (is_op && parts[SIZES].len)
            add_sizes(namer, parts[SIZES]);
        if (is_backward) /* As torch.profiler marks an op whose number is that of a forward op. */
            namer->failed |= !TT_PUSH(namer->attrs, (tt_attr){tt_namer_string(namer, TT_STR("Fwd thread id")),
                                                              tt_namer_string(namer, TT_STR("1"))});
        tt_site fresh = {.name = tt_namer_string(namer, name),
                         .category = tt_namer_string(namer, is_op ? TT_STR("cpu_op") : TT_STR("nvtx"))};
        site = tt_namer_remember(namer, tt_namer_site(namer, fresh));
    }
    event->site = (uint32_t)site;
}
