/* From a settled request and its open traces to the output. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "request.h"

/* Whatever goes to a terminal, or into a pipe that may end at one, would run into the progress line. */
static bool may_reach_terminal(const char *output)
{
    struct stat info;
    return (strcmp(output, "-") == 0 ? fstat(STDOUT_FILENO, &info) : stat(output, &info)) == 0 &&
           !S_ISREG(info.st_mode);
}

static bool wants_table(const tt_request *request)
{
    if (request->shape.columns || request->shape.sort || request->shape.limit)
        return true;
    if (request->write.format == TT_FORMAT_HTML)
        return false;
    return request->format != TT_FORMAT_UNSET ||
           (strcmp(request->output, "-") != 0 && request->write.format != TT_FORMAT_CSV) ||
           strcasestr(request->output, ".csv");
}

tt_status tt_make_table(const tt_request *request, tt_trace *const *traces, tt_table **table, int *exit_status,
                        tt_error *err)
{
    const tt_command *command = request->command;
    if (command->save || command->save_with)
        return tt_misuse(err, "%s writes a file, and has no table", command->name);
    tt_status status = command->table     ? command->table(traces[0], &request->select, table, err)
                       : command->compare ? command->compare(traces, request, table, exit_status, err)
                                          : command->table_with(traces[0], request, table, err);
    return status == TT_OK ? tt_table_shape(table, &request->shape, err) : status;
}

tt_status tt_respond(const tt_request *request, tt_trace *const *traces, tt_meter *meter, tt_table **table,
                     int *exit_status, tt_error *err)
{
    const tt_command *command = request->command;
    bool prints = command->print && !wants_table(request), saves = command->save || command->save_with;
    tt_status status = prints || saves ? TT_OK : tt_make_table(request, traces, table, exit_status, err);
    bool is_text = prints && request->write.format != TT_FORMAT_HTML;
    if (meter && !command->save && (is_text || may_reach_terminal(request->output)))
        tt_meter_stop(meter);
    return status != TT_OK      ? status
           : command->save      ? command->save(traces[0], &request->select, request->output, err)
           : command->save_with ? command->save_with(traces[0], request, err)
           : prints             ? command->print(traces[0], request, err)
                                : tt_table_save(*table, request->output, &request->write, err);
}
