#include "request.h"

static tt_status run(tt_trace *trace, const tt_request *request, tt_table **out, tt_error *err)
{
    tt_info_opts opts = {.size = sizeof opts, .time = request->write.time};
    return tt_info(trace, &request->select, &opts, out, err);
}

const tt_command tt_cmd_info = {
    .name = "info",
    .about = "what a trace holds, and whether any of it is missing",
    .details = "Rows of key and value: the format, the counts of events and steps, the first and\n"
               "last time, what was lost or skipped, and whether the trace is complete.",
    .examples = "tracetool info trace.json.gz\n"
                "tracetool info ranks/ --format json",
    .table_with = run,
};
