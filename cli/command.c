#include "request.h"

const char *const tt_format_names[] = {"csv", "tsv", "json", "jsonl", "markdown", "table", "html", "parquet", NULL};

#define FLAG(name, kind, field, ...) TT_FLAG(name, kind, tt_request, field, __VA_ARGS__)

static const tt_flag selection_flags[] = {
    FLAG("steps", TEXT, select.steps,
         "all; steady, without the warm-up and an unfinished last step; salus, the training steps of a Salus log; "
         "or a list like 3,7,10-20,30-",
         .argument = "STEPS"),
    FLAG("warmup", COUNT, select.warmup, "drop the first N steps", .argument = "N"),
    FLAG("step-marker", TEXT, select.step_marker,
         "cut the steps anew, at every span or kernel of this name; auto goes by a server's ranges, or else by graphs' "
         "launches",
         .argument = "GLOB"),
    FLAG("kind", LIST, select.kind, "only steps of these kinds, such as train or decode; 'steps' shows them",
         .argument = "A,B"),
    FLAG("sess", LIST, select.sess, "only these sessions or processes", .argument = "A,B"),
    FLAG("op", GLOBS, select.op, "only these ops", .argument = "GLOB"),
    FLAG("kernel", GLOBS, select.kernel, "only these op types or device kernels", .argument = "GLOB"),
    FLAG("device", GLOBS, select.device, "only these devices", .argument = "GLOB"),
    FLAG("drop", GLOBS, select.drop, "leave out the ops and kernels of this name", .argument = "GLOB"),
    FLAG("comm", GLOBS, select.comm, "count the kernels of this name as communication too", .argument = "GLOB"),
    FLAG("from", TEXT, select.from, "start at this time, or at an offset such as 1.5s", .argument = "TIME"),
    FLAG("to", TEXT, select.to, "stop at this time or offset", .argument = "TIME"),
    FLAG("keep-internal", SWITCH, select.keep_internal, "keep _SOURCE, _Send, _Recv and a profiler's markers"),
    {0},
};

static const tt_flag table_flags[] = {
    FLAG("output", TEXT, output, "write a file, in the format of its extension; it appears once it is complete",
         .argument = "FILE", .letter = 'o'),
    FLAG("format", CHOICE, format,
         "csv, tsv, json, jsonl, markdown, table, html or parquet; by default table on a terminal, csv elsewhere",
         .argument = "FORMAT", .choices = tt_format_names),
    FLAG("columns", TEXT, shape.columns, "only these columns, in this order", .argument = "A,B"),
    FLAG("sort", TEXT, shape.sort, "sort by these columns; a minus descends", .argument = "A,-B"),
    FLAG("top", COUNT, shape.top, "only the first N rows", .argument = "N"),
    FLAG("time", CHOICE, write.time,
         "dates in UTC (the default), nanoseconds since the epoch, or since the first event",
         TT_CHOICES("iso", "ns", "rel")),
    FLAG("per-sess", SWITCH, per_sess, "keep sessions' totals apart, as tables of events always do"),
    FLAG("no-formula-guard", SWITCH, write.no_formula_guard,
         "put no ' before CSV and TSV cells that a spreadsheet would run as a formula"),
    {0},
};

static const tt_flag file_flags[] = {
    FLAG("output", TEXT, output, "the file to write; it appears once it is complete", .argument = "FILE",
         .letter = 'o'),
    {0},
};

static const tt_flag reading_flags[] = {
    FLAG("threads", COUNT, threads, "use N threads; by default every core, up to 16", .argument = "N"),
    FLAG("memory", SIZE, memory, "what sorting may hold before it spills to $TMPDIR, such as 512M or 2GiB",
         .argument = "SIZE"),
    FLAG("scheduler", TEXT, scheduler, "read the files on the workers of this Dask cluster", .argument = "ADDRESS"),
    {0},
};

static const tt_flag general_flags[] = {
    FLAG("help", SWITCH, help, "show this help", .letter = 'h'),
    FLAG("version", SWITCH, version, "show the release"),
    {0},
};

tt_flag_group tt_flags_of(const tt_command *command, size_t group)
{
    static const tt_flag none[] = {{0}};
    const tt_flag_group groups[TT_FLAG_GROUPS] = {
        [TT_OWN_FLAGS] = {"Flags", command->flags ? command->flags : none},
        {"Choosing events (the flags from --kind to --comm can be repeated)",
         command->run || command->takes_all ? none : selection_flags},
        {"Output", command->run    ? none
                   : command->save ? file_flags
                                   : table_flags},
        {"Resources", command->run ? none : reading_flags},
        {"General", general_flags},
    };
    return groups[group];
}
