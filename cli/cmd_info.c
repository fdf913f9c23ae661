#include "command.h"

const tt_command tt_cmd_info = {
    .name = "info",
    .about = "what a trace holds, and whether any of it is missing",
    .details = "Rows of key and value: the format, the counts of events and steps, the first and\n"
               "last time, what was lost or skipped, and whether the trace is complete.",
    .examples = "tracetool info trace.json.gz\n"
                "tracetool info ranks/ --format json",
    .table = tt_info,
};
