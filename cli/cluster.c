#include "cluster.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/vec.h"
#include "record/adapters.h"

char **tt_copy_words(char *const *words)
{
    size_t count = 1;
    while (words[count - 1])
        count++;
    char **copy = calloc(count, sizeof *copy);
    return copy ? memcpy((void *)copy, words, count * sizeof *copy) : NULL;
}

static bool is_partitioned(const tt_request *request)
{
    return request->command->is_partitioned && request->write.format == TT_FORMAT_PARQUET &&
           strcmp(request->output, "-") != 0 && !request->shape.sort && !request->shape.limit &&
           request->write.time != TT_TIME_REL;
}

tt_status tt_run_on_cluster(const tt_request *request, char *const *words, tt_error *err)
{
    static const char program[] =
        "import sys; sys.path[0] = sys.argv.pop(1); from tracetool._scheduler import main; sys.exit(main())";
    char package[PATH_MAX], inputs[24];
    if (!request->command->share && !request->command->has_own_rows)
        return tt_refuse_cluster(request, err);
    if (!tt_find_adapter(TT_PYTHON_FOLDER, package))
        return tt_refuse(err, TT_SYSTEM, "--scheduler needs the Python package, which is not in %.900s", package);
    const char *python = getenv("TRACETOOL_PYTHON");
    snprintf(inputs, sizeof inputs, "%zu", request->inputs.count);
    const char *start[] = {python && *python ? python : "python3",         "-c",  program, package, request->scheduler,
                           is_partitioned(request) ? request->output : "", inputs};
    size_t fixed = TT_COUNT(start), count = 0;
    while (words[count])
        count++;
    const char **all = calloc(fixed + request->inputs.count + count + 1, sizeof *all);
    if (!all)
        return tt_refuse_for_memory(err);
    memcpy((void *)all, start, sizeof start);
    memcpy((void *)(all + fixed), request->inputs.at, request->inputs.count * sizeof *all);
    memcpy((void *)(all + fixed + request->inputs.count), words, count * sizeof *all);
    execvp(start[0], (char *const *)all);
    int cause = errno;
    free((void *)all);
    return tt_refuse(err, TT_SYSTEM, "--scheduler cannot run %.500s: %s; name a Python with Dask in TRACETOOL_PYTHON",
                     start[0], strerror(cause));
}
