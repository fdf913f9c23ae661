#include "report.h"
#include "request.h"

static tt_status print(tt_trace *trace, const tt_request *request, tt_error *err)
{
    return tt_report_save(trace, &request->select, request->output, request->write.terminal_width, err);
}

const tt_command tt_cmd_report = {
    .name = "report",
    .about = "why the run is slow, on one page",
    .details = "The run's summary, then the tips, the top ops and gaps, and the slow steps, as\n"
               "text. With --format, --columns, --sort or --top, it is the run's summary alone,\n"
               "as a table.",
    .examples = "tracetool report\n"
                "tracetool report trace.json.gz -o report.txt",
    .table = tt_overview,
    .print = print,
};
