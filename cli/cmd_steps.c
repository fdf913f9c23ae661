#include "command.h"

const tt_command tt_cmd_steps = {
    .name = "steps",
    .about = "each step's start, end and size",
    .details = "One row per step of each session. The column 'selected' shows which of them\n"
               "--steps and --warmup choose.",
    .examples = "tracetool steps --sort -duration_ns --top 5\n"
                "tracetool steps salus.log.gz --steps steady",
    .has_own_rows = true,
    .table = tt_steps,
};
