#include "torch/frame.h"
#include "util/digits.h"
#include "util/text.h"

#include <stdio.h>

/* Each list ends with NULL. */
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A pattern is a part of the text. With "^" before it, it is the start; with "$" after it, the end. */
static bool matches(const char *text, const char *const *patterns)
{
    for (; *patterns; patterns++) {
        bool at_start = **patterns == '^';
        tt_str whole = tt_cstr(text), part = tt_cstr(*patterns + at_start);
        bool at_end = part.at[part.len - 1] == '$';
        part.len -= at_end;
        if (at_start ? tt_str_starts(whole, part) && (!at_end || whole.len == part.len)
            : at_end ? tt_str_ends(whole, part)
                     : strstr(text, part.at) != NULL)
            return true;
    }
    return false;
}

/* The ranks of python/tracetool/_stacks.py, as far as a path tells them on another machine. */
static tt_frame_rank rank_of(const char *file, bool on_windows)
{
    if (matches(file, LIST("^<stdin>", "^<ipython-input", "^<python-input")))
        return TT_FRAME_USER;
    if (matches(file, LIST("^<string>$"))) /* The user's under `python -c`, and otherwise generated. */
        return TT_FRAME_LIBRARY;
    if (matches(file, LIST("^<", "/torchinductor_", "-packages/torch/", "-packages/tracetool/", "/pytorch/torch/")))
        return TT_FRAME_MACHINERY;
    if (matches(file, LIST("/site-packages/", "/dist-packages/")))
        return TT_FRAME_LIBRARY;
    bool is_launcher = !matches(file, LIST(".py$")) && matches(file, LIST("/bin/", "/Scripts/"));
    bool is_standard = matches(file, LIST("/lib/python3", "/lib64/python3")) || (on_windows && strstr(file, "/Lib/"));
    return is_launcher || is_standard ? TT_FRAME_MACHINERY : TT_FRAME_USER;
}

static void read_python(tt_torch_frame *frame, const char *function, const char *file)
{
    bool in_nn = strstr(file, "/torch/nn/"), in_optimizer = strstr(file, "/torch/optim/");
    if (matches(function, LIST("^backward$")) ||
        (strstr(file, "/torch/autograd/") && matches(function, LIST("^_engine_run_backward$", "^grad$"))))
        frame->phase = "backward";
    else if (in_optimizer)
        frame->phase = "optimizer";
    else if (strstr(file, "/torch/utils/data/"))
        frame->phase = "data";
    else if (matches(function, LIST("^forward$")) || (in_nn && matches(function, LIST("_call_impl$", "^__call__$"))))
        frame->phase = "forward";
    if (matches(function, LIST("^_init_group$")) || (in_optimizer && matches(function, LIST("^load_state_dict$"))))
        frame->kind = "optimizer state";
    else if (in_nn && matches(function, LIST("^__init__$", "reset_parameters$", "^_apply$", "^load_state_dict$",
                                             "^_load_from_state_dict$")))
        frame->kind = "parameter";
}

/* C++ joins an op's name and its overload's with "_". Most overloads begin with a capital; of the others, these are
 * those of ops that models use. */
static tt_str without_overload(tt_str name)
{
    static const char *const endings[] = {
        "_out",        "_mode",       "_dtype_layout", "_memory_format", "_grad_input", "_dtype", "_int",       "_self",
        "_correction", "_using_ints", "_start_step",   "_start",         "_stable",     "_vec",   "_generator", "_low",
        "_device",     "_dim",        "_tensor_lr",    "_other",         "_src",        "_value", "_padding"};
    static const char *const pairs[][2] = {{"lstm_input", "lstm"},
                                           {"gru_input", "gru"},
                                           {"conv_transpose2d_input", "conv_transpose2d"},
                                           {"conv_transpose3d_input", "conv_transpose3d"},
                                           {"max_dim_max", "max"},
                                           {"min_dim_min", "min"},
                                           {"sort_values", "sort"},
                                           {"topk_values", "topk"}};
    static const char *const whole[] = {
        "take_along_dim",   "norm_except_dim", "unique_dim", "affine_grid_generator", "cudnn_affine_grid_generator",
        "_convolution_mode"};
    for (size_t i = 0; i < TT_COUNT(whole); i++)
        if (tt_str_equal(name, tt_cstr(whole[i])))
            return name;
    for (size_t i = 1; i + 1 < name.len; i++)
        if (name.at[i] == '_' && name.at[i + 1] >= 'A' && name.at[i + 1] <= 'Z')
            name.len = i;
    for (size_t i = 0; i < TT_COUNT(endings); i++)
        if (name.len > strlen(endings[i]) && tt_str_ends(name, tt_cstr(endings[i])))
            name.len -= strlen(endings[i]);
    for (size_t i = 0; i < TT_COUNT(pairs); i++)
        if (tt_str_equal(name, tt_cstr(pairs[i][0])))
            name.len = strlen(pairs[i][1]);
    return name;
}

/* The identifier between `before`, which starts the function's name, and `after`; or nothing. */
static tt_str between(tt_str function, const char *before, const char *after)
{
    if (!tt_cut_prefix(&function, before))
        return (tt_str){0};
    const char *from = function.at, *to = from, *end = function.at + function.len;
    while (to < end && (*to == '_' || tt_is_digit(*to) || tt_is_letter(*to)))
        to++;
    return tt_str_starts(tt_str_between(to, end), tt_cstr(after)) ? tt_str_between(from, to) : (tt_str){0};
}

static void read_native(tt_torch_frame *frame, tt_str function)
{
    frame->op = between(function, "at::_ops::", "::");
    frame->op = without_overload(frame->op);
    frame->node = between(function, "torch::autograd::generated::", "::apply(");
    if (!frame->node.len)
        frame->node = between(function, "torch::autograd::", "::apply(");
    if (frame->node.len || tt_str_starts(function, TT_STR("torch::autograd::Engine::")))
        frame->phase = "backward";
}

tt_torch_frame tt_read_torch_frame(tt_str function, tt_str file, bool has_line)
{
    char name[TT_FRAME_TEXT + 1], path[TT_FRAME_TEXT + 1];
    snprintf(name, sizeof name, "%.*s", (int)function.len, function.at);
    snprintf(path, sizeof path, "%.*s", (int)file.len, file.at);
    bool on_windows = strchr(path, '\\');
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
    tt_torch_frame frame = {.rank = TT_FRAME_NATIVE};
    /* C++ frames have lines only where their library has debugging information. */
    if (!matches(path, LIST(".py$")) && (!has_line || !*path || matches(name, LIST("::", "(")) ||
                                         matches(path, LIST("^??$", ".c$", ".cc$", ".cpp$", ".cu$", ".cuh$", ".h$",
                                                            ".hpp$", ".inc$", ".S$", ".so$")))) {
        read_native(&frame, function);
    } else {
        frame.rank = rank_of(path, on_windows);
        read_python(&frame, name, path);
    }
    return frame;
}
