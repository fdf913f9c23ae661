#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/vec.h"
#include "message.h"
#include "request.h"

static bool is_dash(const char *path)
{
    return strcmp(path, "-") == 0;
}

static bool look_up(const char *path, int standard_fd, struct stat *info)
{
    return (is_dash(path) ? fstat(standard_fd, info) : stat(path, info)) == 0;
}

bool tt_is_terminal(const char *output)
{
    struct stat info;
    if (!look_up(output, STDOUT_FILENO, &info) || !S_ISCHR(info.st_mode))
        return false;
    int fd = is_dash(output) ? dup(STDOUT_FILENO) : open(output, O_WRONLY | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool terminal = isatty(fd);
    close(fd);
    return terminal;
}

bool tt_may_reach_terminal(const char *output)
{
    struct stat info;
    return look_up(output, STDOUT_FILENO, &info) && !S_ISREG(info.st_mode);
}

tt_status tt_refuse_terminal(const tt_request *request, const char *what, tt_error *err)
{
    if (tt_is_terminal(request->output))
        return tt_misuse(err, "%s is binary, and is not written to a terminal; give -o a file, or redirect it", what);
    return TT_OK;
}

const char *tt_extension_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : "";
}

static int format_for(const char *output)
{
    static const char *const aliases[][2] = {{"md", "markdown"}, {"ndjson", "jsonl"}, {"htm", "html"}};
    const char *extension = tt_extension_of(output);
    for (size_t i = 0; i < TT_COUNT(aliases); i++)
        if (strcasecmp(extension, aliases[i][0]) == 0)
            extension = aliases[i][1];
    for (int i = 0; tt_format_names[i]; i++)
        if (strcasecmp(extension, tt_format_names[i]) == 0)
            return i;
    return tt_is_terminal(output) ? TT_FORMAT_TABLE : TT_FORMAT_CSV;
}

static tt_status settle_table(tt_request *request, tt_error *err)
{
    if (!request->output)
        request->output = "-";
    int format = request->format == TT_FORMAT_UNSET ? format_for(request->output) : request->format;
    request->write.format = (tt_format)format;
    request->write.terminal_width = is_dash(request->output) ? tt_terminal_width(STDOUT_FILENO) : 0;
    return format == TT_FORMAT_PARQUET && !request->command->save ? tt_refuse_terminal(request, "Parquet", err) : TT_OK;
}

static tt_status settle_log(const tt_request *request, tt_error *err)
{
    if (!request->output)
        return tt_misuse(err, "%s needs a file to write, as in '-o " TT_DEFAULT_INPUT "'", request->command->name);
    return tt_refuse_terminal(request, "a log", err);
}

/* A folder is read for the traces in it. Its other files, such as the table of an earlier run, can be replaced. */
static bool is_trace_in(const char *folder, const char *path)
{
    char outer[PATH_MAX], inner[PATH_MAX];
    if (!realpath(folder, outer) || !realpath(path, inner))
        return false;
    size_t len = strlen(outer);
    if (strncmp(outer, inner, len) != 0 || inner[len] != '/')
        return false;
    tt_trace *trace;
    tt_error err;
    tt_status status = tt_trace_open(&path, 1, NULL, &trace, &err);
    tt_trace_close(trace);
    return status != TT_NOT_A_TRACE;
}

static tt_status protect_inputs(const tt_request *request, tt_error *err)
{
    struct stat output, input;
    if (!look_up(request->output, STDOUT_FILENO, &output) || !S_ISREG(output.st_mode))
        return TT_OK;
    for (size_t i = 0; i < request->inputs.count; i++) {
        const char *path = request->inputs.at[i];
        if (!look_up(path, STDIN_FILENO, &input))
            continue;
        if (S_ISDIR(input.st_mode) ? output.st_size && is_trace_in(path, request->output)
                                   : input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return tt_misuse(err, "%s is both an input and the output; write to another file",
                             is_dash(request->output) ? path : request->output);
    }
    return TT_OK;
}

static tt_status use_default_input(tt_request *request, tt_error *err)
{
    if (access(TT_DEFAULT_INPUT, F_OK) != 0 && errno == ENOENT)
        return tt_refuse(err, TT_SYSTEM,
                         "there is no " TT_DEFAULT_INPUT
                         " here to read; name a trace, as in 'tracetool %s trace.json', "
                         "or give - for standard input",
                         request->command->name);
    return tt_append(&request->inputs, TT_DEFAULT_INPUT, err);
}

tt_status tt_settle(tt_request *request, tt_error *err)
{
    tt_status status = request->command->writes_log ? settle_log(request, err) : settle_table(request, err);
    if (status == TT_OK && request->command->adjust)
        status = request->command->adjust(request, err);
    if (status == TT_OK)
        status = tt_select_check(&request->select, err);
    if (status == TT_OK && !request->inputs.count)
        status = use_default_input(request, err);
    return status == TT_OK ? protect_inputs(request, err) : status;
}
