#include "report.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <tracetool/tips.h>

#include "base/vec.h"
#include "message.h"

static bool has_column(const tt_table *table, const char *name)
{
    for (size_t i = 0; i < tt_table_width(table); i++)
        if (strcmp(tt_table_column(table, i)->name, name) == 0)
            return tt_table_column(table, i)->hint != TT_HINT_REDUNDANT;
    return false;
}

tt_status tt_narrow_summary(tt_table **table, const tt_summary_opts *opts, tt_error *err)
{
    static const char *const chosen[] = {
        [TT_BY_CLASS] = "cum_percent,self_ns,total_ns,per_call_ns,calls,nodes,impl,gflops_per_s",
        [TT_BY_SIGNATURE] = "cum_percent,self_ns,total_ns,per_call_ns,calls,gflops_per_s,gb_per_s",
        [TT_BY_NODE] = "cum_percent,self_ns,per_call_ns,calls,gflops_per_s,inputs,outputs",
        [TT_BY_SCOPE] = "self_ns,total_ns,overhead_ns,per_call_ns,calls,p99_ns",
        [TT_BY_MODULE] = "self_ns,total_ns,per_call_ns,calls,gflops_per_s",
        [TT_BY_PHASE] = "cum_percent,self_ns,calls,gflops_per_s",
        [TT_BY_GAP] = "cum_percent,self_ns,per_call_ns,calls,max_ns",
    };
    bool is_tree = opts->by == TT_BY_SCOPE || opts->by == TT_BY_MODULE;
    const char *device = !has_column(*table, "gpu_ns") || opts->by == TT_BY_GAP ? ""
                         : is_tree                                              ? "gpu_ns,total_gpu_ns,"
                                                                                : "gpu_ns,";
    char columns[256];
    snprintf(columns, sizeof columns, "%sname,percent,%s%s", opts->per_sess ? "sess," : "", device, chosen[opts->by]);
    return tt_table_shape(table, &(tt_shape_opts){.size = sizeof(tt_shape_opts), .columns = columns}, err);
}

typedef struct {
    const char *title;
    tt_status (*make)(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err); /* NULL: a summary. */
    tt_grouping by;
    uint64_t top;
} section;

static tt_status make_table(const section *part, tt_trace *trace, const tt_select *select, tt_table **table,
                            tt_error *err)
{
    tt_summary_opts opts = {.size = sizeof opts, .by = part->by, .top = part->top, .brief = true};
    tt_status status =
        part->make ? part->make(trace, select, table, err) : tt_summary(trace, select, &opts, table, err);
    if (status == TT_OK && !part->make)
        status = tt_narrow_summary(table, &opts, err);
    tt_shape_opts shape = {.size = sizeof shape, .limit = part->top, .top = part->top};
    return status == TT_OK ? tt_table_shape(table, &shape, err) : status;
}

static bool has_note(const tt_table *table, const char *note)
{
    const char *own;
    for (size_t i = 0; table && (own = tt_table_note(table, i)); i++)
        if (strcmp(own, note) == 0)
            return true;
    return false;
}

static tt_status printed(int result, int fd, tt_error *err)
{
    int cause = errno;
    return result >= 0 ? TT_OK
                       : tt_refuse(err, cause == EPIPE ? TT_CLOSED_PIPE : TT_SYSTEM, "cannot write %s: %s",
                                   fd == STDOUT_FILENO ? "standard output" : "the output", strerror(cause));
}

tt_status tt_report_write(tt_trace *trace, const tt_select *select, int fd, size_t width, tt_error *err)
{
    static const section sections[] = {
        {"The run", tt_overview, 0, 0},      {"Tips", tt_tips, 0, 0},           {"Ops", NULL, TT_BY_CLASS, 10},
        {"Between ops", NULL, TT_BY_GAP, 5}, {"Slow steps", tt_outliers, 0, 5},
    };
    tt_write_opts how = {.size = sizeof how, .format = TT_FORMAT_TABLE, .terminal_width = width, .brief = true};
    tt_table *first = NULL; /* Its notes, on the choice of steps, are said once. */
    tt_status status = TT_OK;
    for (size_t i = 0; status == TT_OK && i < TT_COUNT(sections); i++) {
        tt_table *table = NULL;
        status = make_table(&sections[i], trace, select, &table, err);
        if (status == TT_OK)
            status = printed(dprintf(fd, "%s%s\n\n", i ? "\n" : "", sections[i].title), fd, err);
        if (status == TT_OK)
            status = tt_table_write(table, fd, &how, err);
        const char *note;
        for (size_t n = 0; status == TT_OK && (note = tt_table_note(table, n)); n++)
            if (!has_note(first, note))
                status = printed(tt_print_note(fd, note), fd, err);
        if (i)
            tt_table_close(table);
        else
            first = table;
    }
    tt_table_close(first);
    return status;
}

typedef struct {
    tt_trace *trace;
    const tt_select *select;
    size_t width;
} report;

static tt_status write_report(void *context, int fd, tt_error *err)
{
    const report *r = context;
    return tt_report_write(r->trace, r->select, fd, r->width, err);
}

tt_status tt_report_save(tt_trace *trace, const tt_select *select, const char *path, size_t width, tt_error *err)
{
    return tt_file_save(path, write_report, &(report){trace, select, width}, err);
}
