#include "torch/cause.h"

#include "util/text.h"

const char *const tt_cause_names[TT_CAUSES] = {
    "",          "startup", "after",     "unrecorded", "python",   "communication", "checkpoint", "data",
    "other_ops", "eval",    "optimizer", "forward",    "backward", "recompute",     "compile",    "gc",
};

tt_cause tt_cause_named(tt_str name)
{
    for (unsigned cause = TT_NO_CAUSE + 1; cause < TT_CAUSES; cause++)
        if (tt_str_equal(name, tt_cstr(tt_cause_names[cause])))
            return cause;
    return TT_NO_CAUSE;
}

tt_cause tt_cause_of_range(tt_str *name)
{
    tt_str rest = *name;
    if (tt_cut_suffix(name, " (dynamo_timed)"))
        return TT_CAUSE_COMPILE;
    const char *colon = tt_cut_prefix(&rest, "tracetool.") ? memchr(rest.at, ':', rest.len) : NULL;
    tt_cause cause = colon ? tt_cause_named(tt_str_between(rest.at, colon)) : TT_NO_CAUSE;
    if (cause < TT_CAUSE_COMMUNICATION)
        return TT_NO_CAUSE;
    *name = tt_str_between(colon + 1, rest.at + rest.len);
    return cause;
}
