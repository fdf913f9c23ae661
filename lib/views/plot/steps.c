/* Step time over the run. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "util/median.h"
#include "views/plot/causes.h"
#include "views/plot/figure.h"

enum { HEIGHT = 300, MOST_DOTS = 300, LOG_ABOVE = 30, OVERLAP = 3 };

/* Red is for the outliers. Any further sessions share the last. */
static const unsigned colours[] = {TT_BLUE, TT_ORANGE, TT_GREEN, TT_PURPLE, TT_SKY, TT_GREY};

/* The shortest and the longest step in a column of pixels. */
typedef struct {
    const tt_plotted_step *low, *high;
} column;

/* With no rule given, the warm-up is drawn too. */
static bool is_drawn(const tt_figure *f, const tt_plotted_step *step)
{
    return step->is_chosen || (!f->select.steps && !f->select.warmup);
}

static size_t line_of(uint32_t sess)
{
    return TT_MIN(sess, TT_COUNT(colours) - 1);
}

static size_t column_of(const tt_panel *p, double place)
{
    return (size_t)fmin(fmax(tt_panel_x(p, place) - TT_PANEL_LEFT, 0), TT_PANEL_WIDTH - 1);
}

static void begin_dot(tt_canvas *c, const tt_panel *p, const char *class, double place, int64_t length, double radius,
                      const char *colour)
{
    tt_buf_printf(&c->svg, "<circle class=\"%s\" cx=\"%s\" cy=\"%s\" r=\"%s\" fill=\"%s\">", class,
                  TT_PX(tt_panel_x(p, place)), TT_PX(tt_panel_y(p, (double)length)), TT_PX(radius), colour);
}

static void draw_line(tt_figure *f, const tt_panel *p, size_t line)
{
    column columns[TT_PANEL_WIDTH] = {0};
    for (const tt_plotted_step *step = f->steps.at; step < TT_END(f->steps); step++) {
        if (!is_drawn(f, step) || step->evaluates || line_of(step->sess) != line)
            continue;
        column *at = &columns[column_of(p, step->place)];
        if (!at->low || step->length < at->low->length)
            at->low = step;
        if (!at->high || step->length > at->high->length)
            at->high = step;
    }
    tt_buf *svg = &f->canvas.svg;
    tt_buf_printf(svg, "<polyline class=\"line\" stroke=\"%s\" points=\"", tt_colours[colours[line]]);
    for (const column *at = columns; at < columns + TT_PANEL_WIDTH; at++) {
        const tt_plotted_step *ends[] = {TT_MIN(at->low, at->high), TT_MAX(at->low, at->high)};
        for (size_t i = ends[0] == ends[1]; at->low && i < 2; i++)
            tt_buf_printf(svg, "%s,%s ", TT_PX(tt_panel_x(p, ends[i]->place)),
                          TT_PX(tt_panel_y(p, (double)ends[i]->length)));
    }
    tt_markup(svg, "\"/>\n");
}

static void draw_dot(tt_figure *f, const tt_panel *p, const tt_plotted_step *step)
{
    tt_str sess = tt_intern_get(&f->sessions, step->sess);
    begin_dot(&f->canvas, p, step->evaluates ? "evaluation" : "step", step->place, step->length, 2.5,
              step->evaluates ? tt_cause_colour(TT_CAUSE_EVAL) : tt_colours[colours[line_of(step->sess)]]);
    tt_canvas_tooltip(&f->canvas, "step %" PRId64 "%s%s: %s", step->number, sess.len ? " of " : "", sess.at,
                      TT_TIME(step->length));
    tt_markup(&f->canvas.svg, "</circle>\n");
}

/* Evaluations are no part of a line, so in a long run they keep a dot for the longest in each few columns. */
static void draw_dots(tt_figure *f, const tt_panel *p, bool are_few)
{
    const tt_plotted_step *longest[TT_PANEL_WIDTH / OVERLAP + 1] = {0};
    for (const tt_plotted_step *step = f->steps.at; step < TT_END(f->steps); step++) {
        if (!is_drawn(f, step))
            continue;
        const tt_plotted_step **at = &longest[column_of(p, step->place) / OVERLAP];
        if (are_few)
            draw_dot(f, p, step);
        else if (step->evaluates && (!*at || step->length > (*at)->length))
            *at = step;
    }
    for (size_t i = 0; i < TT_COUNT(longest); i++)
        if (longest[i])
            draw_dot(f, p, longest[i]);
}

static double place_of(const tt_figure *f, const tt_slow_step *slow)
{
    for (const tt_plotted_step *step = f->steps.at; slow->number < 0 && step < TT_END(f->steps); step++)
        if (step->number == slow->number && step->sess == slow->sess)
            return step->place;
    return (double)slow->number;
}

/* They come slowest first, so one that would hide behind another is left out. */
static void draw_outliers(tt_figure *f, const tt_panel *p)
{
    double taken[TT_PANEL_WIDTH] = {0};
    for (const tt_slow_step *slow = f->slow_steps.at; slow < TT_END(f->slow_steps); slow++) {
        double place = place_of(f, slow), y = tt_panel_y(p, (double)slow->length);
        double *above = &taken[column_of(p, place) / OVERLAP];
        if (y - *above < OVERLAP)
            continue;
        *above = y;
        tt_str sess = tt_intern_get(&f->sessions, slow->sess);
        begin_dot(&f->canvas, p, "outlier", place, slow->length, f->slow_steps.len > MOST_DOTS ? 2 : 4.5,
                  tt_colours[TT_RED]);
        tt_canvas_tooltip(&f->canvas, "step %" PRId64 "%s%s: %s where %s is usual; %s more in %s", slow->number,
                          sess.len ? " of " : "", sess.at, TT_TIME(slow->length), TT_TIME(slow->median),
                          TT_TIME(slow->excess), tt_intern_get(&f->causes, slow->cause).at);
        tt_markup(&f->canvas.svg, "</circle>\n");
    }
}

static tt_status find_slow_steps(tt_figure *f, tt_error *err)
{
    if (f->has_slow_steps)
        return TT_OK;
    tt_table *table;
    tt_notes notes = {0};
    TT_TRY(tt_outliers(f->trace, &f->select, &table, err));
    tt_status status = tt_figure_read(table, (tt_row_watcher){tt_figure_see_outlier, f}, &notes, err);
    tt_notes_copy(&f->notes, "in looking for outliers", &notes);
    tt_notes_free(&notes);
    return status;
}

tt_status tt_draw_steps(tt_figure *f, tt_error *err)
{
    TT_TRY(tt_figure_survey(f, err));
    double *lengths = malloc((f->steps.len + 1) * sizeof *lengths);
    TT_NEED(lengths, err);
    tt_axis x = {INFINITY, -INFINITY, .label = "step"}, y = {INFINITY, 0, TT_HINT_DURATION, .label = "step time"};
    size_t count = 0, evaluations = 0;
    bool has_line[TT_COUNT(colours)] = {0}, is_shared = false;
    for (const tt_plotted_step *step = f->steps.at; step < TT_END(f->steps); step++) {
        if (!is_drawn(f, step))
            continue;
        x.low = fmin(x.low, step->place);
        x.high = fmax(x.high, step->place);
        y.low = fmin(y.low, (double)step->length);
        y.high = fmax(y.high, (double)step->length);
        if (step->evaluates) {
            lengths[f->steps.len - ++evaluations] = (double)step->length;
            continue;
        }
        lengths[count++] = (double)step->length;
        has_line[line_of(step->sess)] = true;
        is_shared |= step->sess >= TT_COUNT(colours);
    }
    double median = 0;
    if (count)
        median = tt_median(lengths, count);
    else if (evaluations)
        median = tt_median(lengths + f->steps.len - evaluations, evaluations);
    free(lengths);
    if (!count && !evaluations)
        return tt_figure_lacks(
            f, f->steps.len ? "steps" : "steps; --step-marker cuts them at a span or kernel that repeats", err);
    TT_TRY(find_slow_steps(f, err));

    tt_canvas *c = &f->canvas;
    char others[64] = "";
    if (evaluations)
        snprintf(others, sizeof others, ", and %zu of evaluation", evaluations);
    tt_canvas_heading(c, "Step time", "%zu step%s%s: the median is %s and the longest %s", count, tt_plural(count),
                      others, TT_TIME(median), TT_TIME(y.high));
    for (uint32_t line = 0; line < TT_COUNT(colours); line++) {
        const char *name = has_line[line] ? tt_intern_get(&f->sessions, line).at : NULL;
        if (name)
            tt_canvas_key(c, TT_KEY_LINE, colours[line], "%s",
                          is_shared && line + 1 == TT_COUNT(colours) ? "other sessions"
                          : *name                                    ? name
                                                                     : "steps");
    }
    if (evaluations)
        tt_canvas_key_in(c, TT_KEY_DOT, tt_cause_colour(TT_CAUSE_EVAL), "a batch of evaluation");
    if (f->slow_steps.len)
        tt_canvas_key(c, TT_KEY_DOT, TT_RED, "outlier");
    /* A first step that compiles would flatten all the others. */
    y.is_log = y.high > LOG_ABOVE * fmax(median, 1);
    y.low = y.is_log ? y.low / 1.5 : 0;
    y.high *= y.is_log ? 1.5 : 1.06;
    double margin = fmax((x.high - x.low) / 100, 0.5);
    x.low -= margin;
    x.high += margin;
    tt_panel p = tt_canvas_panel(c, x, y, HEIGHT);
    for (size_t line = TT_COUNT(colours); line--;)
        if (has_line[line])
            draw_line(f, &p, line);
    draw_dots(f, &p, count + evaluations <= MOST_DOTS);
    draw_outliers(f, &p);
    return TT_OK;
}
