#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tracetool/tips.h>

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

tt_status tt_report_write(tt_trace *trace, const tt_select *select, int fd, size_t width, tt_error *err)
{
    static const section sections[] = {
        {"The run", tt_overview, 0, 0},      {"Tips", tt_tips, 0, 0},           {"Ops", NULL, TT_BY_CLASS, 10},
        {"Between ops", NULL, TT_BY_GAP, 5}, {"Slow steps", tt_outliers, 0, 5},
    };
    tt_write_opts how = {.size = sizeof how, .format = TT_FORMAT_TABLE, .terminal_width = width, .brief = true};
    tt_table *first = NULL; /* Its notes, on the choice of steps, are said once. */
    tt_status status = TT_OK;
    for (size_t i = 0; status == TT_OK && i < sizeof sections / sizeof *sections; i++) {
        tt_table *table = NULL;
        status = make_table(&sections[i], trace, select, &table, err);
        if (status == TT_OK) {
            dprintf(fd, "%s%s\n\n", i ? "\n" : "", sections[i].title);
            status = tt_table_write(table, fd, &how, err);
        }
        const char *note;
        for (size_t n = 0; status == TT_OK && (note = tt_table_note(table, n)); n++)
            if (!has_note(first, note))
                tt_print_note(fd, note);
        if (i)
            tt_table_close(table);
        else
            first = table;
    }
    tt_table_close(first);
    return status;
}

tt_status tt_report_save(tt_trace *trace, const tt_select *select, const char *path, size_t width, tt_error *err)
{
    if (strcmp(path, "-") == 0)
        return tt_report_write(trace, select, STDOUT_FILENO, width, err);
    struct stat there;
    bool in_place = lstat(path, &there) == 0 && !S_ISREG(there.st_mode);
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%d.part", path, getpid());
    int fd = open(in_place ? path : draft, O_WRONLY | O_CREAT | O_CLOEXEC | (in_place ? O_TRUNC : O_EXCL), 0666);
    if (fd < 0)
        return tt_refuse(err, TT_SYSTEM, "cannot create %.900s: %s", path, strerror(errno));
    tt_status status = tt_report_write(trace, select, fd, 0, err);
    if ((close(fd) != 0 || (status == TT_OK && !in_place && rename(draft, path) != 0)) && status == TT_OK)
        status = tt_refuse(err, TT_SYSTEM, "cannot write %.900s: %s", path, strerror(errno));
    if (status != TT_OK && !in_place)
        unlink(draft);
    return status;
}
