#include <tracetool/check.h>

#include "command.h"

static tt_status save(tt_trace *trace, const tt_select *select, const char *path, tt_error *err)
{
    (void)select;
    return tt_recover(trace, path, err);
}

const tt_command tt_cmd_recover = {
    .name = "recover",
    .about = "save the intact blocks of a damaged log",
    .details = "The new log passes 'tracetool check', and its tables say what it lacks. The\n"
               "damaged one is left as it is.",
    .examples = "tracetool recover damaged.bin -o saved.bin",
    .takes_all = true,
    .salvage = true,
    .save = save,
};
