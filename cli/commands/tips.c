#include "command.h"

TT_COMMAND = {
    .name = "tips",
    .order = 120,
    .about = "what would make the run faster, with the evidence",
    .details = "One row for each known cause of slowness that the run shows, largest saving\n"
               "first; a healthy run has none. Savings are estimates, over all the chosen\n"
               "steps. For a log that 'record' wrote, the default is --steps steady.",
    .examples = "tracetool tips\n"
                "tracetool tips trace.json.gz --format markdown",
};
