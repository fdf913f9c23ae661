/* The list of commands. The Python package's copy has only those that read traces. */
#include "command.h"

const tt_command *const tt_commands[] = {
#ifndef TT_ONLY_READING
    &tt_cmd_record, &tt_cmd_control, &tt_cmd_top,      &tt_cmd_doctor,   &tt_cmd_generate,
#endif
    &tt_cmd_report, &tt_cmd_plot,    &tt_cmd_summary,  &tt_cmd_outliers, &tt_cmd_diff,     &tt_cmd_gpu,    &tt_cmd_tips,
    &tt_cmd_memory, &tt_cmd_lines,   &tt_cmd_schedule, &tt_cmd_whatif,   &tt_cmd_ranks,    &tt_cmd_comms,  &tt_cmd_info,
    &tt_cmd_events, &tt_cmd_steps,   &tt_cmd_pivot,    &tt_cmd_failures, &tt_cmd_iters,    &tt_cmd_memmap, &tt_cmd_sql,
    &tt_cmd_import, &tt_cmd_thin,    &tt_cmd_export,   &tt_cmd_check,    &tt_cmd_recover,  NULL,
};
