/* The tables of `schedule`. */
#include "analysis/memory/answer.h"
#include "analysis/schedule/answer.h"
#include "util/arrays.h"
#include "util/text.h"

static void put_text(tt_table *table, const tt_schedule_answer *a, uint32_t id)
{
    tt_str text = tt_intern_get(&a->graph.texts, id);
    if (a->query.display.short_names)
        text = tt_short_op_name(text);
    tt_put_text(table, text);
}

static void put_node(tt_table *table, const tt_schedule_answer *a, uint32_t node)
{
    put_text(table, a, node == TT_NONE ? 0 : a->graph.nodes.at[node].name);
}

static void put_device(tt_table *table, const tt_schedule_answer *a, uint32_t device)
{
    tt_put_text(table, device == TT_NONE ? TT_STR("all") : tt_intern_get(&a->graph.devices, device));
}

static void put_metric(tt_table *table, const tt_schedule_answer *a)
{
    const tt_metric *m = &a->metrics.at[a->next];
    tt_put_text(table, tt_cstr(m->name));
    put_device(table, a, m->device);
    tt_put_int(table, m->bytes);
    tt_put_known(table, m->proved);
    put_node(table, a, m->node);
}

static void put_position(tt_table *table, const tt_schedule_answer *a)
{
    const tt_layout *best = &a->goals.at[0].best;
    tt_put_int(table, (int64_t)a->next);
    put_node(table, a, best->order[a->next]);
    tt_put_int(table, best->live[a->next]);
    tt_put_int(table, best->order[a->next]);
    put_text(table, a, a->graph.nodes.at[best->order[a->next]].module);
}

static void put_tensor(tt_table *table, const tt_schedule_answer *a)
{
    static const char *const roles[TT_ROLES] = {"created", "in-place", "view", "scratch"};
    const tt_graph_tensor *t = a->tensors.at[a->next];
    put_text(table, a, t->name);
    tt_put_int(table, t->bytes);
    tt_put_text(table, tt_cstr(roles[t->role]));
    put_text(table, a, t->shape);
    put_device(table, a, t->device);
    put_node(table, a, t->maker);
    put_text(table, a, a->graph.nodes.at[t->maker].module);
}

static void put_held(tt_table *table, const tt_schedule_answer *a)
{
    const tt_held_row *row = &a->held.at[a->next];
    const tt_locations *places = &a->step.owners.places;
    if (a->opts.by == TT_HELD_BY_MODULE)
        tt_put_text(table, row->who ? tt_locations_text(places, row->who) : TT_STR("(no module)"));
    else
        tt_put_location(table, places, row->who, a->query.display.short_names);
    tt_put_text(table, tt_cstr(row->phase ? tt_phase_names[row->phase] : ""));
    tt_put_int(table, row->bytes);
    tt_put_int(table, row->at_peak);
    tt_put_int(table, row->blocks);
    tt_put_int(table, row->longest_ns);
    put_node(table, a, a->step.storages.at[row->largest].first);
    put_node(table, a, a->step.storages.at[row->largest].last);
    put_device(table, a, row->device);
}

static int largest_first(const void *a, const void *b)
{
    const tt_graph_tensor *x = *(const tt_graph_tensor *const *)a, *y = *(const tt_graph_tensor *const *)b;
    return x->bytes != y->bytes   ? TT_ORDER(y->bytes, x->bytes)
           : x->maker != y->maker ? TT_ORDER(x->maker, y->maker)
                                  : TT_ORDER(x, y);
}

static bool find_tensors(tt_schedule_answer *a)
{
    for (const tt_graph_tensor *t = a->graph.tensors.at; t < TT_END(a->graph.tensors); t++)
        if (tt_is_made(t) && a->counted[t->device] && (uint64_t)t->bytes >= a->opts.min_size && !TT_PUSH(a->tensors, t))
            return false;
    TT_SORT(a->tensors, largest_first);
    return true;
}

static bool find_held(tt_schedule_answer *a)
{
    return tt_find_held(&a->step, a->counted, a->opts.by == TT_HELD_BY_MODULE, &a->held);
}

#define HELD_COLUMNS                                                                                        \
    TT_TEXT_COLUMN("phase"), TT_BYTES_COLUMN("bytes"), TT_BYTES_COLUMN("at_peak"), TT_INT_COLUMN("blocks"), \
        TT_NS_COLUMN("longest_ns"), TT_TEXT_COLUMN("made_by"), TT_TEXT_COLUMN("last_use"), TT_TEXT_COLUMN("device")

static const struct {
    bool (*find)(tt_schedule_answer *answer);
    void (*put)(tt_table *table, const tt_schedule_answer *answer);
    const char *if_empty;
    tt_column columns[12];
} views[] = {
    [TT_SCHEDULE_METRICS] = {tt_find_metrics,
                             put_metric,
                             "",
                             {TT_TEXT_COLUMN("metric"), TT_TEXT_COLUMN("device"), TT_BYTES_COLUMN("bytes"),
                              TT_INT_COLUMN("proved"), TT_TEXT_COLUMN("node")}},
    [TT_SCHEDULE_ORDER] = {tt_find_order,
                           put_position,
                           "the graph has no nodes",
                           {TT_INT_COLUMN("position"), TT_TEXT_COLUMN("node"), TT_BYTES_COLUMN("live_bytes"),
                            TT_INT_COLUMN("ran_at"), TT_TEXT_COLUMN("module")}},
    [TT_SCHEDULE_TENSORS] = {find_tensors,
                             put_tensor,
                             "no node has an output that is large enough",
                             {TT_TEXT_COLUMN("tensor"), TT_BYTES_COLUMN("bytes"), TT_TEXT_COLUMN("kind"),
                              TT_TEXT_COLUMN("shape"), TT_TEXT_COLUMN("device"), TT_TEXT_COLUMN("node"),
                              TT_TEXT_COLUMN("module")}},
    [TT_SCHEDULE_HELD] = {find_held,
                          put_held,
                          "nothing was held past its last use",
                          {TT_TEXT_COLUMN("file"), TT_INT_COLUMN("line"), TT_TEXT_COLUMN("function"), HELD_COLUMNS}},
};

static const tt_column held_by_module[12] = {TT_TEXT_COLUMN("module"), HELD_COLUMNS};

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    (void)err;
    tt_schedule_answer *a = state;
    for (; a->next < a->rows && !tt_table_full(table); a->next++) {
        views[a->opts.table].put(table, a);
        tt_row_end(table);
    }
    return TT_OK;
}

static tt_status read_graph_file(tt_schedule_answer *a, tt_trace *trace, tt_error *err)
{
    const char *path = a->graph.path = trace->graph_source->path;
    const tt_select *given = &a->query.selection.given;
    if (trace->sources.len > 1)
        return tt_fail_in(err, TT_BAD_ARGUMENT, path, "a graph file is read alone; give one input");
    if (a->opts.table == TT_SCHEDULE_HELD)
        return tt_fail_in(err, TT_NOT_RECORDED, path,
                          "a graph file does not say when memory was freed; --held needs a log of 'tracetool record'");
    if (given->steps || given->warmup || given->kind.count || given->sess.count || given->from || given->to)
        tt_note(&a->query.notes, TT_NOTE_REMARK, "a graph file has no steps, sessions or times to choose among");
    return tt_dataflow_parse(&a->graph, tt_buf_view(&trace->graph), &a->query.notes, err);
}

static tt_status read_step(tt_schedule_answer *a, tt_trace *trace, tt_error *err)
{
    a->graph.path = trace->sources.at[0]->path;
    if (!tt_trace_has(trace, TT_EV_OUTPUT))
        return tt_fail_in(err, TT_NOT_RECORDED, a->graph.path,
                          "the trace does not say which tensors its ops read and made; 'tracetool record' does for "
                          "PyTorch, and a graph file can describe any other graph");
    TT_TRY(tt_need_allocations(trace, err));
    TT_TRY(tt_query_choose_steps(&a->query, NULL, err));
    TT_TRY(tt_record_step(&a->step, &a->query, &a->graph.devices, err));
    if (trace->tallies[TT_TALLY_LOST].count)
        tt_note(&a->query.notes, TT_NOTE_WARNING,
                "where events were lost, the graph lacks edges, and the order may not be valid");
    TT_NEED(tt_step_dataflow(&a->step, trace, &a->graph), err);
    return TT_OK;
}

static tt_status choose_devices(tt_schedule_answer *a, tt_error *err)
{
    tt_globs wanted = a->query.selection.given.device;
    bool any = !wanted.count;
    for (uint32_t i = 0; i < a->graph.devices.items.len; i++)
        any |= a->counted[i] = !wanted.count || tt_device_matches(wanted, tt_intern_get(&a->graph.devices, i));
    return any ? TT_OK
               : tt_fail_in(err, TT_NOT_RECORDED, a->graph.path,
                            "no tensor is on a device like '%s'; without --device, each is listed", wanted.at[0]);
}

static tt_status begin(void *state, tt_question *question, tt_error *err)
{
    tt_schedule_answer *a = state;
    tt_trace *trace = question->trace;
    TT_TRY(tt_take_options(&a->opts, sizeof a->opts, question->opts, err));
    if ((unsigned)a->opts.table >= TT_COUNT(views) || (unsigned)a->opts.by > TT_HELD_BY_MODULE)
        return tt_fail(err, TT_BAD_ARGUMENT, "`table` or `by` has no such value");
    TT_TRY(tt_question_open(question, TT_QUERY_NO_OPS | TT_QUERY_STEADY_IF_RECORDED | TT_QUERY_ROUGH_SURVEY, err));
    a->is_recorded = !trace->graph_source;
    TT_TRY(a->is_recorded ? read_step(a, trace, err) : read_graph_file(a, trace, err));
    TT_TRY(tt_dataflow_settle(&a->graph, err));
    TT_TRY(choose_devices(a, err));
    TT_NEED(views[a->opts.table].find(a), err);
    a->rows = a->opts.table == TT_SCHEDULE_ORDER ? a->graph.nodes.len : a->metrics.len + a->tensors.len + a->held.len;
    if (!a->rows)
        tt_note_no_rows(&a->query.notes, TT_NOTE_REMARK, "%s", views[a->opts.table].if_empty);
    bool is_by_module = a->opts.table == TT_SCHEDULE_HELD && a->opts.by == TT_HELD_BY_MODULE;
    question->columns = is_by_module ? held_by_module : views[a->opts.table].columns;
    while (question->columns[question->width].name)
        question->width++;
    return TT_OK;
}

static void release(void *state)
{
    tt_schedule_answer *a = state;
    for (tt_goal *goal = a->goals.at; goal < TT_END(a->goals); goal++) {
        tt_problem_free(&goal->problem);
        tt_layout_free(&goal->best);
    }
    free(a->goals.at);
    free(a->metrics.at);
    free((void *)a->tensors.at);
    free(a->held.at);
    tt_dataflow_free(&a->graph);
    tt_recorded_step_free(&a->step);
}

const tt_analysis tt_schedule_analysis = {
    .size = sizeof(tt_schedule_answer),
    .begin = begin,
    .fill = fill,
    .release = release,
};

tt_status tt_schedule(tt_trace *trace, const tt_select *select, const tt_schedule_opts *opts, tt_table **out,
                      tt_error *err)
{
    return tt_ask(trace, select, (tt_question){.analysis = &tt_schedule_analysis, .opts = opts}, out, err);
}
