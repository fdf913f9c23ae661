/* From a settled request and its open traces to the output. */
#include <string.h>

#include "request.h"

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

static tt_status whole_table(const tt_request *request, tt_trace *trace, tt_table **table, tt_error *err)
{
    const tt_command *command = request->command;
    if (command->table)
        return command->table(trace, request, table, err);
    const void *opts = command->opts_size ? request->opts : NULL;
    return tt_named_table(trace, command->name, &request->select, opts, request->display, table, err);
}

tt_status tt_make_table(const tt_request *request, tt_trace *const *traces, tt_table **table, int *exit_status,
                        tt_error *err)
{
    const tt_command *command = request->command;
    if (command->save)
        return tt_misuse(err, "%s writes a file, and has no table", command->name);
    tt_status status = tt_merged_has_rows(traces[0]) ? tt_merged_rows(traces[0], table, err)
                       : command->compare            ? command->compare(traces, request, table, exit_status, err)
                                                     : whole_table(request, traces[0], table, err);
    return status == TT_OK ? tt_table_shape(table, &request->shape, err) : status;
}

tt_status tt_refuse_cluster(const tt_request *request, tt_error *err)
{
    return tt_misuse(err, "%s needs all its files in one place, and does not run on a cluster", request->command->name);
}

tt_status tt_share_of(void *context, tt_trace *file, tt_partial *partial, tt_error *err)
{
    const tt_request *request = context;
    const tt_command *command = request->command;
    if (command->share)
        return command->share(context, file, partial, err);
    if (!command->has_own_rows)
        return tt_refuse_cluster(request, err);
    tt_table *table = NULL;
    tt_status status = whole_table(request, file, &table, err);
    if (status == TT_OK)
        status = tt_partial_rows(table, &request->select, partial, err);
    tt_table_close(table);
    return status;
}

tt_open_opts tt_open_opts_of(const tt_request *request)
{
    return (tt_open_opts){.size = sizeof(tt_open_opts),
                          .threads = (size_t)request->threads,
                          .memory = (size_t)request->memory,
                          .call_sites = request->command->call_sites || request->call_sites,
                          .graph_file = request->command->graph_file,
                          .salvage = request->command->salvage,
                          .keep_going = true};
}

tt_status tt_respond(const tt_request *request, tt_trace *const *traces, tt_meter *meter, tt_table **table,
                     int *exit_status, tt_error *err)
{
    const tt_command *command = request->command;
    bool prints = command->print && !wants_table(request) && !tt_merged_has_rows(traces[0]);
    tt_status status = prints || command->save ? TT_OK : tt_make_table(request, traces, table, exit_status, err);
    bool is_text = prints && request->write.format != TT_FORMAT_HTML;
    /* The answer must not run into the progress line. */
    if (meter && !command->writes_log && (is_text || tt_may_reach_terminal(request->output)))
        tt_meter_stop(meter);
    if (status != TT_OK)
        return status;
    if (command->save)
        return command->save(traces[0], request, err);
    return prints ? command->print(traces[0], request, err)
                  : tt_table_save(*table, request->output, &request->write, err);
}
