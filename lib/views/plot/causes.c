#include "views/plot/causes.h"

const tt_cause tt_cause_order[] = {
    TT_CAUSE_STARTUP,       TT_CAUSE_DATA,       TT_CAUSE_FORWARD,   TT_CAUSE_BACKWARD, TT_CAUSE_RECOMPUTE,
    TT_CAUSE_COMMUNICATION, TT_CAUSE_OPTIMIZER,  TT_CAUSE_OTHER_OPS, TT_CAUSE_PYTHON,   TT_CAUSE_GC,
    TT_CAUSE_EVAL,          TT_CAUSE_CHECKPOINT, TT_CAUSE_COMPILE,   TT_CAUSE_AFTER,    TT_CAUSE_UNRECORDED,
};

/* The model's work is blue and green, so that what holds it up stands out. None is near white or black. */
const char *tt_cause_colour(unsigned cause)
{
    static const char *const colours[TT_CAUSES] = {
        [TT_NO_CAUSE] = "#999999",         [TT_CAUSE_FORWARD] = "#0072b2",    [TT_CAUSE_BACKWARD] = "#56b4e9",
        [TT_CAUSE_RECOMPUTE] = "#7570b3",  [TT_CAUSE_OPTIMIZER] = "#009e73",  [TT_CAUSE_OTHER_OPS] = "#8fd0a8",
        [TT_CAUSE_DATA] = "#e69f00",       [TT_CAUSE_PYTHON] = "#999999",     [TT_CAUSE_COMMUNICATION] = "#cc79a7",
        [TT_CAUSE_EVAL] = "#ddcc44",       [TT_CAUSE_CHECKPOINT] = "#c93a5b", [TT_CAUSE_GC] = "#a45fd6",
        [TT_CAUSE_COMPILE] = "#96672c",    [TT_CAUSE_STARTUP] = "#6b8290",    [TT_CAUSE_AFTER] = "#8a7f6d",
        [TT_CAUSE_UNRECORDED] = "#c2bccb",
    };
    return colours[cause];
}

void tt_add_cause_keys(tt_canvas *c, tt_key_shape shape, uint32_t causes)
{
    for (size_t i = 0; i < TT_COUNT(tt_cause_order); i++)
        if (causes >> tt_cause_order[i] & 1)
            tt_canvas_key_in(c, shape, tt_cause_colour(tt_cause_order[i]), tt_cause_names[tt_cause_order[i]]);
}
