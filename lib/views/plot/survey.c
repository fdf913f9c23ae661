/* What a figure keeps of the tables `steps` and `outliers`. */
#include "views/plot/figure.h"

static bool see_step(void *figure, const tt_table *table, size_t row)
{
    enum { SESS, STEP, START, DURATION = 4, OPS, SELECTED = 7, COMPLETE, DEVICE_EVENTS, DETAIL = 12 };
    tt_figure *f = figure;
    tt_plotted_step step = {.number = tt_cell_int(table, STEP, row),
                            .start = tt_cell_int(table, START, row),
                            .length = tt_cell_int(table, DURATION, row),
                            .work = (uint64_t)(tt_cell_int(table, OPS, row) + tt_cell_int(table, DEVICE_EVENTS, row)),
                            .sess = tt_intern(&f->sessions, tt_cell_text(table, SESS, row)),
                            .is_chosen = tt_cell_int(table, SELECTED, row),
                            .is_complete = tt_cell_int(table, COMPLETE, row),
                            .has_events = tt_cell_int(table, DETAIL, row)};
    return step.sess != TT_NONE && TT_PUSH(f->steps, step);
}

tt_status tt_figure_survey(tt_figure *f, tt_error *err)
{
    if (f->has_steps)
        return TT_OK;
    tt_select select = f->select;
    select.op = select.kernel = select.drop = (tt_globs){0};
    if (!select.steps)
        select.steps = f->trace->traits.salus_steps && !select.step_marker ? "salus" : "steady";
    tt_table *table;
    TT_TRY(tt_steps(f->trace, &select, &table, err));
    f->has_steps = true;
    return tt_figure_read(table, (tt_row_watcher){see_step, f}, &f->step_notes, err);
}

static int shortest_first(const void *a, const void *b)
{
    const tt_plotted_step *x = *(const tt_plotted_step *const *)a, *y = *(const tt_plotted_step *const *)b;
    return x->length != y->length ? TT_ORDER(x->length, y->length) : TT_ORDER(x, y);
}

tt_status tt_figure_typical_step(tt_figure *f, const tt_plotted_step **out, tt_error *err)
{
    TT_TRY(tt_figure_survey(f, err));
    const tt_plotted_step **chosen = malloc((f->steps.len + 1) * sizeof(tt_plotted_step *));
    TT_NEED(chosen, err);
    size_t count = 0;
    for (int any = 0; any < 2 && !count; any++)
        for (const tt_plotted_step *step = f->steps.at; step < TT_END(f->steps); step++)
            if (step->is_chosen && step->has_events && step->work && (any || step->is_complete))
                chosen[count++] = step;
    qsort(chosen, count, sizeof(tt_plotted_step *), shortest_first);
    *out = count ? chosen[(count - 1) / 2] : NULL;
    free(chosen);
    return TT_OK;
}

bool tt_figure_see_outlier(void *figure, const tt_table *table, size_t row)
{
    enum { SESS, STEP, DURATION, MEDIAN, NAME, EXCESS };
    tt_figure *f = figure;
    tt_slow_step slow = {.number = tt_cell_int(table, STEP, row),
                         .length = tt_cell_int(table, DURATION, row),
                         .median = tt_cell_int(table, MEDIAN, row),
                         .excess = tt_cell_int(table, EXCESS, row),
                         .sess = tt_intern(&f->sessions, tt_cell_text(table, SESS, row)),
                         .cause = tt_intern(&f->causes, tt_cell_text(table, NAME, row))};
    size_t last = f->slow_steps.len - 1;
    if (f->slow_steps.len && f->slow_steps.at[last].sess == slow.sess && f->slow_steps.at[last].number == slow.number)
        return true; /* A lesser cause. */
    return slow.sess != TT_NONE && slow.cause != TT_NONE && TT_PUSH(f->slow_steps, slow);
}
