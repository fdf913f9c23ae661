/* How long ops take: the share of the rows of `pivot` that are no longer than each length. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/tables/pivot.h"
#include "model/steps.h"
#include "util/histogram.h"
#include "views/plot/figure.h"

enum { HEIGHT = 300, MOST_CURVES = 4 };

typedef struct {
    size_t from, to; /* Columns. */
    char name[64];
    unsigned colour;
    tt_histogram lengths;
} curve;

typedef struct {
    curve at[MOST_CURVES];
    size_t len;
} curves;

static void add_phases(curves *all, const tt_table *table, size_t from, size_t to, unsigned colour)
{
    curve *added = &all->at[all->len++];
    *added = (curve){from, to, .colour = colour};
    snprintf(added->name, sizeof added->name, "%.28s to %.28s", table->columns[from].name, table->columns[to].name);
}

static size_t column_of_phase(const tt_names *names, uint32_t phase)
{
    size_t column = 0;
    for (uint32_t i = 0; i < phase; i++)
        column += (names->phases.at[i].flags & TT_PHASE_COLUMN) != 0;
    return column;
}

static void choose_curves(curves *all, const tt_trace *trace, const tt_table *table)
{
    tt_pivot_layout layout = tt_pivot_layout_of(trace, table);
    size_t spans = layout.first_time + layout.phases;
    if (layout.has_spans) {
        all->at[all->len++] = (curve){spans + TT_CPU_START, spans + TT_CPU_END, "host", .colour = TT_BLUE};
        all->at[all->len++] = (curve){spans + TT_GPU_START, spans + TT_GPU_END, "device", .colour = TT_ORANGE};
    }
    uint32_t first, last;
    tt_running_phases(&trace->names, &first, &last);
    if (last == TT_NONE)
        return;
    size_t runs = layout.first_time + column_of_phase(&trace->names, first);
    add_phases(all, table, runs, layout.first_time + column_of_phase(&trace->names, last), TT_GREEN);
    if (runs > layout.first_time)
        add_phases(all, table, layout.first_time, runs, TT_PURPLE);
}

static bool see(void *context, const tt_table *table, size_t row)
{
    curves *all = context;
    for (curve *c = all->at; c < all->at + all->len; c++)
        if (tt_cell_has(table, c->from, row) && tt_cell_has(table, c->to, row) &&
            !tt_histogram_add(&c->lengths,
                              TT_MAX(tt_cell_int(table, c->to, row) - tt_cell_int(table, c->from, row), 0)))
            return false;
    return true;
}

/* The middle of a bin, within the values that were seen. */
static double value_of(const tt_histogram *h, uint32_t index)
{
    uint32_t bin = h->first + index, shift = bin < 128 ? 0 : bin / 64 - 1;
    double middle = ldexp(bin - shift * 64 + (shift ? 0.5 : 0), (int)shift);
    return fmin(fmax(middle, (double)h->min), (double)h->max);
}

/* A log axis has no place for zero, so such ops lie on its left edge. */
static double least_of(const tt_histogram *h)
{
    for (uint32_t i = 0; !h->min && i < h->len; i++)
        if (h->bins[i] && h->first + i)
            return value_of(h, i);
    return (double)h->min;
}

static void draw_curve(tt_canvas *c, const tt_panel *p, const curve *of)
{
    static const unsigned marked[] = {50, 95, 100};
    const tt_histogram *h = &of->lengths;
    double x = tt_panel_x(p, (double)h->min);
    tt_buf_printf(&c->svg, "<path class=\"line\" stroke=\"%s\" d=\"M%s %s", tt_colours[of->colour], TT_PX(x),
                  TT_PX(tt_panel_y(p, 0)));
    uint64_t seen = 0;
    for (uint32_t i = 0; i < h->len; i++) {
        double next = tt_panel_x(p, value_of(h, i));
        if (h->bins[i] && next - x >= 0.5)
            tt_buf_printf(&c->svg, "V%sH%s", TT_PX(tt_panel_y(p, 100 * (double)seen / (double)h->count)),
                          TT_PX(x = next));
        seen += h->bins[i];
    }
    tt_buf_printf(&c->svg, "V%s\"/>\n", TT_PX(tt_panel_y(p, 100)));
    for (size_t i = 0; i < TT_COUNT(marked); i++) {
        int64_t length = tt_histogram_percentile(h, marked[i]);
        tt_buf_printf(&c->svg, "<circle cx=\"%s\" cy=\"%s\" r=\"3.5\" fill=\"%s\">",
                      TT_PX(tt_panel_x(p, (double)length)), TT_PX(tt_panel_y(p, marked[i])), tt_colours[of->colour]);
        tt_canvas_tooltip(c, "%s: %u%% of ops take at most %s", of->name, marked[i], TT_TIME(length));
        tt_markup(&c->svg, "</circle>\n");
    }
}

static tt_status draw(tt_figure *f, const curves *all, tt_error *err)
{
    tt_axis x = {INFINITY, -1, TT_HINT_DURATION, "op length", .is_log = true};
    for (const curve *of = all->at; of < all->at + all->len; of++) {
        if (of->lengths.max)
            x.low = fmin(x.low, least_of(&of->lengths) / 1.5);
        if (of->lengths.count)
            x.high = fmax(x.high, 1.5 * (double)of->lengths.max);
    }
    if (x.high < 0)
        return tt_figure_lacks(f, "ops that begin and end", err);
    x.low = fmin(x.low, x.high);
    tt_canvas *c = &f->canvas;
    tt_canvas_heading(c, "Op lengths", "%sDots mark the median, the 95th percentile and the longest.",
                      tt_has_op_spans(f->trace) ? "An op's length includes the ops inside it. " : "");
    for (const curve *of = all->at; of < all->at + all->len; of++)
        if (of->lengths.count)
            tt_canvas_key(c, TT_KEY_LINE, of->colour, "%s (%" PRIu64 " op%s)", of->name, of->lengths.count,
                          tt_plural(of->lengths.count));
    tt_panel p = tt_canvas_panel(c, x, (tt_axis){0, 100, .label = "ops this short or shorter (%)"}, HEIGHT);
    for (const curve *of = all->at; of < all->at + all->len; of++)
        if (of->lengths.count)
            draw_curve(c, &p, of);
    return TT_OK;
}

tt_status tt_draw_cdf(tt_figure *f, tt_error *err)
{
    tt_select select = tt_figure_timed(f);
    tt_table *table;
    TT_TRY(tt_pivot(f->trace, &select, NULL, &table, err));
    curves all = {0};
    choose_curves(&all, f->trace, table);
    tt_status status = tt_figure_read(table, (tt_row_watcher){see, &all}, &f->notes, err);
    if (status == TT_OK)
        status = draw(f, &all, err);
    for (size_t i = 0; i < all.len; i++)
        free(all.at[i].lengths.bins);
    return status;
}
