/* The report as text. */
#include "base/escape.h"
#include "output/output.h"
#include "util/file.h"
#include "views/report/sections.h"

tt_status tt_narrow_summary(tt_table **table, tt_grouping by, tt_error *err)
{
    static const char *const chosen[] = {
        [TT_BY_CLASS] = "cum_percent,self_ns,total_ns,per_call_ns,calls,nodes,impl,gflops_per_s",
        [TT_BY_SIGNATURE] = "cum_percent,self_ns,total_ns,per_call_ns,calls,gflops_per_s,gb_per_s",
        [TT_BY_NODE] = "cum_percent,self_ns,per_call_ns,calls,gflops_per_s,inputs,outputs",
        [TT_BY_SCOPE] = "self_ns,total_ns,overhead_ns,per_call_ns,calls,p99_ns",
        [TT_BY_MODULE] = "self_ns,total_ns,per_call_ns,calls,gflops_per_s",
        [TT_BY_PHASE] = "cum_percent,self_ns,calls,gflops_per_s",
        [TT_BY_GAP] = "cum_percent,self_ns,per_call_ns,calls,max_ns",
        [TT_BY_MODULE_CLASS] = "cum_percent,self_ns,total_ns,per_call_ns,calls,gflops_per_s",
    };
    const char *device =
        by == TT_BY_SCOPE || by == TT_BY_MODULE || by == TT_BY_MODULE_CLASS ? "gpu_ns,total_gpu_ns," : "gpu_ns,";
    if (by == TT_BY_GAP || (*table)->columns[tt_table_find_column(*table, "gpu_ns")].hint == TT_HINT_REDUNDANT)
        device = "";
    bool has_sess = tt_table_find_column(*table, "sess") < (*table)->width;
    char columns[256];
    snprintf(columns, sizeof columns, "%sname,percent,%s%s", has_sess ? "sess," : "", device, chosen[by]);
    return tt_table_shape(table, &(tt_shape_opts){.size = sizeof(tt_shape_opts), .columns = columns}, err);
}

typedef struct {
    int fd;
    const char *name; /* Of the output, for messages. */
    size_t width;
    const tt_report_part *parts[TT_REPORT_PARTS];
    tt_question questions[TT_REPORT_PARTS];
    size_t count;
} report;

static void list_questions(report *r)
{
    for (const tt_report_part *part = tt_report_parts; part < tt_report_parts + TT_REPORT_PARTS; part++) {
        if (!part->text.place)
            continue;
        size_t at = part->text.place - 1;
        r->parts[at] = part;
        r->questions[at] = tt_question_named(part->table);
        r->questions[at].display = (tt_display){.short_kernels = true, .top = part->text.rows};
        r->count++;
    }
}

static bool has_note(const tt_table *table, const char *text)
{
    const char *own;
    for (size_t i = 0; (own = tt_table_note(table, i)); i++)
        if (strcmp(own, text) == 0)
            return true;
    return false;
}

static tt_status write_notes(const report *r, size_t index, tt_error *err)
{
    const char *note;
    for (size_t i = 0; (note = tt_table_note(r->questions[index].table, i)); i++) {
        /* Those on the choice of steps are said once, under the first table. */
        if (index && has_note(r->questions[0].table, note))
            continue;
        char plain[TT_LINE_SIZE], line[TT_LINE_SIZE + sizeof "()\n"];
        int len = snprintf(line, sizeof line, "(%.*s)\n", tt_escape_controls(plain, sizeof plain, note), plain);
        TT_TRY(tt_write_all(r->fd, r->name, line, (size_t)len, err));
    }
    return TT_OK;
}

static tt_status write_part(report *r, size_t index, tt_error *err)
{
    const tt_report_part *part = r->parts[index];
    tt_question *q = &r->questions[index];
    if (!q->table)
        return tt_fail_as(err, &q->error);
    if (part->text.is_summary)
        TT_TRY(tt_narrow_summary(&q->table, q->opts ? ((const tt_summary_opts *)q->opts)->by : TT_BY_CLASS, err));
    tt_shape_opts shape = {.size = sizeof shape, .limit = part->text.rows, .top = part->text.rows};
    TT_TRY(tt_table_shape(&q->table, &shape, err));
    char title[64];
    int len =
        snprintf(title, sizeof title, "%s%s\n\n", index ? "\n" : "", part->text.title ? part->text.title : part->title);
    TT_TRY(tt_write_all(r->fd, r->name, title, (size_t)len, err));
    tt_write_opts how = {.size = sizeof how, .format = TT_FORMAT_TABLE, .terminal_width = r->width, .brief = true};
    TT_TRY(tt_table_write_as(q->table, r->fd, r->name, &how, err));
    return write_notes(r, index, err);
}

static tt_status write_report(report *r, tt_trace *trace, const tt_select *select, tt_error *err)
{
    list_questions(r);
    tt_status status = tt_ask_all(trace, select, r->questions, r->count, err);
    for (size_t i = 0; i < r->count && status == TT_OK; i++)
        status = write_part(r, i, err);
    for (size_t i = 0; i < r->count; i++)
        tt_table_close(r->questions[i].table);
    return status;
}

tt_status tt_report_write(tt_trace *trace, const tt_select *select, int fd, size_t width, tt_error *err)
{
    return write_report(&(report){.fd = fd, .name = "the output", .width = width}, trace, select, err);
}

tt_status tt_report_save(tt_trace *trace, const tt_select *select, const char *path, size_t width, tt_error *err)
{
    tt_outfile file;
    TT_TRY(tt_spare_inputs(trace, path, err));
    TT_TRY(tt_outfile_open(&file, path, err));
    report r = {.fd = file.fd, .name = file.name, .width = width};
    return tt_outfile_close(&file, write_report(&r, trace, select, err), err);
}
