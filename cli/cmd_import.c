#include "command.h"

const tt_command tt_cmd_import = {
    .name = "import",
    .about = "convert traces into one small log that is fast to read",
    .details = "The log gives the same tables as its sources. The flags that choose events cut\n"
               "it down, but internal ops are always kept.",
    .examples = "tracetool import trace.json.gz -o logs.bin\n"
                "tracetool import ranks/ --steps 100-110 -o part.bin",
    .call_sites = true,
    .save = tt_import,
};
