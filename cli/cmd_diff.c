#include <stdlib.h>

#include "message.h"
#include "time_flags.h"

typedef struct {
    tt_diff_opts diff; /* Its size is this struct's. */
    size_t split;
    const char *limit;
} diff_flags;

static const tt_flag flags[] = {
    TT_FLAG_BY(diff_flags, diff.by),
    TT_FLAG_CLOCK(diff_flags, diff.clock),
    TT_FLAG("vs", PLACE, diff_flags, split, "stands between A's runs and B's"),
    TT_FLAG("fail-above", TEXT, diff_flags, limit, "exit with status 3 if B's step is over this much longer",
            .argument = "PCT"),
    {0},
};

static tt_status run(tt_trace *const *traces, const tt_request *request, tt_table **out, int *exit_status,
                     tt_error *err)
{
    enum { EXIT_THRESHOLD = 3 };
    diff_flags given = *(const diff_flags *)request->opts;
    size_t count = request->inputs.count, split = given.split ? given.split - 1 : count == 2;
    char *end = NULL;
    double limit = given.limit ? strtod(given.limit, &end) : 0, ratio = 1;
    if (!split || split == count)
        return tt_misuse(err, "diff compares two runs, 'A B', or two sets of them, 'A1 A2 --vs B1 B2'");
    if (end && (end == given.limit || end[*end == '%'] || !(limit >= 0)))
        return tt_misuse(err, "--fail-above takes a percentage such as 5, not '%s'", given.limit);
    given.diff.size = sizeof given.diff;
    tt_status status = tt_diff((tt_side){traces, split}, (tt_side){traces + split, count - split}, &request->select,
                               &given.diff, &ratio, out, err);
    *exit_status = given.limit && ratio > 1 + limit / 100 ? EXIT_THRESHOLD : 0;
    return status;
}

const tt_command tt_cmd_diff = {
    .name = "diff",
    .about = "what changed from one run to another",
    .operands = "A B | A1 A2... --vs B1 B2... [FLAGS]",
    .details = "Times are for one step, with the largest change first. Whole runs drift, so the\n"
               "shift that all ops share has a row of its own and is left out of theirs. Several\n"
               "runs a side find smaller changes. Each input is one run.",
    .examples = "tracetool diff before.bin after.bin --top 10\n"
                "tracetool diff main-*.bin --vs branch-*.bin --fail-above 5",
    .flags = flags,
    .opts_size = sizeof(diff_flags),
    .compare = run,
};
