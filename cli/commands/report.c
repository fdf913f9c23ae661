#include <tracetool/plot.h>

#include "request.h"

static tt_status adjust(tt_request *request, tt_error *err)
{
    (void)err;
    request->call_sites = request->write.format == TT_FORMAT_HTML;
    return TT_OK;
}

static tt_status print(tt_trace *trace, const tt_request *request, tt_error *err)
{
    if (request->write.format == TT_FORMAT_HTML)
        return tt_report_page(trace, &request->select, request->output, err);
    return tt_report_save(trace, &request->select, request->output, request->write.terminal_width, err);
}

TT_COMMAND = {
    .name = "report",
    .order = 60,
    .about = "why the run is slow, on one page of text or HTML",
    .details = "The run's summary, then the tips, the top ops and gaps, and the slow steps, as\n"
               "text. As HTML it is one file that opens offline, and adds the plots, the memory\n"
               "and the source. With another --format, or with --columns, --sort or --top, it is\n"
               "the run's summary alone, as a table.",
    .examples = "tracetool report\n"
                "tracetool report trace.json.gz -o report.html",
    .adjust = adjust,
    .print = print,
};
