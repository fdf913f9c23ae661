/* A Gantt chart of one step: a row for each row of `pivot`, with a bar for each of its phases. It is for executors, and
 * for chosen ops; modules.c draws all of a framework's. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/tables/pivot.h"
#include "torch/names.h"
#include "util/sums.h"
#include "util/text.h"
#include "views/plot/figure.h"

enum { MOST_ROWS = 1024, MOST_PHASES = 12, MOST_BARS = MOST_PHASES + 3, LONGEST_LABEL = 48 };
/* The longest ops get a tall row and their name. The rest share a fixed height. */
enum { MOST_TALL = 24, ALL_TALL = 40, TALL_HEIGHT = 15, THIN_HEIGHT = 4, SHARED_HEIGHT = 220, LEAST_HEIGHT = 130 };

typedef struct {
    int64_t start, end;
} bar;

typedef struct {
    int64_t weight; /* Its time, but for waiting for a device. */
    uint32_t has;   /* A bit for each bar. */
    bool is_tall;
    bar bars[MOST_BARS];
    char name[2 * TT_LONGEST_NAME];
} op_row;

typedef struct {
    tt_pivot_layout layout;
    size_t phase_bars;
    char names[MOST_BARS][64];
    TT_VEC(op_row) rows;
    uint64_t count, stride; /* A row is the longest of `stride` ops in a row. */
    int64_t origin, first, last;
    uint32_t has;
} chart;

/* After the bars of phases, in the order in which they are painted. */
enum { WAITING = MOST_PHASES, HOST, DEVICE };

static unsigned colour_of(const chart *g, size_t index)
{
    static const unsigned of_spans[] = {TT_GREY, TT_BLUE, TT_ORANGE};
    static const unsigned of_phases[] = {TT_GREY, TT_SKY,    TT_PURPLE, TT_GREEN, TT_YELLOW,
                                         TT_BLUE, TT_ORANGE, TT_RED,    TT_INK};
    if (index >= WAITING)
        return of_spans[index - WAITING];
    return g->phase_bars > 2 ? of_phases[index % TT_COUNT(of_phases)] : of_spans[index + 2 - g->phase_bars];
}

static void add_bar(op_row *op, size_t index, const tt_table *table, size_t row, size_t from, size_t to)
{
    if (!tt_cell_has(table, from, row) || !tt_cell_has(table, to, row) ||
        tt_cell_int(table, to, row) < tt_cell_int(table, from, row))
        return;
    bar b = op->bars[index] = (bar){tt_cell_int(table, from, row), tt_cell_int(table, to, row)};
    op->has |= 1u << index;
    op->weight = tt_plus(op->weight, index == WAITING ? 0 : b.end - b.start);
}

static bar extent_of(const op_row *op)
{
    bar whole = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < MOST_BARS; i++)
        if (op->has >> i & 1)
            whole = (bar){TT_MIN(whole.start, op->bars[i].start), TT_MAX(whole.end, op->bars[i].end)};
    return whole;
}

static void halve(chart *g)
{
    for (size_t i = 0; i < MOST_ROWS; i += 2)
        g->rows.at[i / 2] = g->rows.at[i + (g->rows.at[i + 1].weight > g->rows.at[i].weight)];
    g->rows.len = MOST_ROWS / 2;
    g->stride *= 2;
}

static bool see(void *context, const tt_table *table, size_t row)
{
    chart *g = context;
    op_row op = {0};
    size_t first = g->layout.first_time, spans = first + g->layout.phases;
    /* A phase lasts until the next event that the op has. */
    for (size_t i = 0; i < g->phase_bars; i++) {
        size_t to = i + 1 < g->phase_bars ? first + i + 1 : spans - 1;
        while (to + 1 < spans && !tt_cell_has(table, to, row))
            to++;
        add_bar(&op, i, table, row, first + i, to);
    }
    if (g->layout.has_spans) {
        add_bar(&op, WAITING, table, row, spans + TT_LAUNCH, spans + TT_GPU_START);
        add_bar(&op, HOST, table, row, spans + TT_CPU_START, spans + TT_CPU_END);
        add_bar(&op, DEVICE, table, row, spans + TT_GPU_START, spans + TT_GPU_END);
    }
    if (!op.has)
        return true;
    tt_str name = tt_short_op_name(tt_cell_text(table, g->layout.op, row));
    memcpy(op.name, name.at, TT_MIN(name.len, sizeof op.name - 1));
    g->first = TT_MIN(g->first, extent_of(&op).start);
    g->last = TT_MAX(g->last, extent_of(&op).end);
    g->has |= op.has;
    if (g->count == MOST_ROWS * g->stride)
        halve(g);
    if (g->count++ % g->stride == 0)
        return TT_PUSH(g->rows, op);
    if (op.weight > g->rows.at[g->rows.len - 1].weight)
        g->rows.at[g->rows.len - 1] = op;
    return true;
}

static void name_bars(chart *g, const tt_table *table)
{
    const tt_column *events = table->columns + g->layout.first_time;
    g->phase_bars = g->layout.phases ? TT_MIN(g->layout.phases - 1, MOST_PHASES) : 0;
    for (size_t i = 0; i < g->phase_bars; i++)
        snprintf(g->names[i], sizeof g->names[i], "%.28s to %.28s", events[i].name,
                 events[i + 1 < g->phase_bars ? i + 1 : g->layout.phases - 1].name);
    snprintf(g->names[WAITING], sizeof *g->names, "launched, waiting for the device");
    snprintf(g->names[HOST], sizeof *g->names, "host");
    snprintf(g->names[DEVICE], sizeof *g->names, "device");
}

static void describe(tt_canvas *c, const chart *g, const op_row *op)
{
    tt_buf times = {0};
    for (size_t i = 0; i < MOST_BARS; i++) {
        int64_t length = op->bars[i].end - op->bars[i].start;
        if (op->has >> i & 1 && (i >= WAITING || length >= op->weight / 10))
            tt_buf_printf(&times, "; %s %s", i == WAITING ? "waiting" : g->names[i], TT_TIME(length));
    }
    tt_canvas_tooltip(c, "%s%s", op->name, tt_buf_view(&times).at);
    c->svg.failed |= times.failed;
    free(times.at);
}

static void draw_bars(tt_canvas *c, const tt_panel *p, const chart *g, const op_row *op, double middle, double height)
{
    bool is_speck = tt_panel_x(p, p->x.low + (double)op->weight) < TT_PANEL_LEFT + 1;
    bool is_split = op->has >> HOST == 3; /* The host's bar lies above the device's, which may run at the same time. */
    for (size_t i = 0; i < MOST_BARS; i++) {
        if (!(op->has >> i & 1))
            continue;
        double x = tt_panel_x(p, (double)(op->bars[i].start - g->origin));
        double width = tt_panel_x(p, (double)(op->bars[i].end - g->origin)) - x;
        /* An op is always seen, but a phase too short for that must not paint over its neighbours. */
        if (i >= HOST || (is_speck && op->has >> i == 1))
            width = fmax(width, 1);
        double own = i == WAITING ? fmin(height / 3, 1) : fmax(is_split ? height / 2 : height, 1.5);
        double top = !is_split || i < HOST ? middle - own / 2 : i == HOST ? middle - own : middle;
        if (width >= 0.1)
            tt_buf_printf(&c->svg, "<rect x=\"%s\" y=\"%s\" width=\"%s\" height=\"%s\" fill=\"%s\"/>", TT_PX(x),
                          TT_PX(top), TT_PX(width), TT_PX(fmax(own, 0.2)), tt_colours[colour_of(g, i)]);
    }
}

/* On the side that has more room, or where neither has enough, over the bars. */
static void draw_label(tt_canvas *c, const tt_panel *p, const chart *g, const op_row *op, double middle)
{
    double left = tt_panel_x(p, (double)(extent_of(op).start - g->origin)) - 5;
    double right = tt_panel_x(p, (double)(extent_of(op).end - g->origin)) + 5;
    double before = (left - TT_PANEL_LEFT) / TT_CHAR_WIDTH, after = (TT_CANVAS_WIDTH - right) / TT_CHAR_WIDTH;
    double wanted = fmin((double)strlen(op->name), LONGEST_LABEL);
    bool is_inside = fmax(before, after) < fmin(wanted, LONGEST_LABEL / 3.0);
    bool goes_left = !is_inside && after < wanted && before > after;
    tt_buf_printf(&c->svg, "<text class=\"label%s\" x=\"%s\" y=\"%s\"%s>", is_inside ? " over" : "",
                  TT_PX(is_inside   ? (left + right) / 2
                        : goes_left ? left
                                    : right),
                  TT_PX(middle + 4),
                  is_inside   ? " text-anchor=\"middle\""
                  : goes_left ? " text-anchor=\"end\""
                              : "");
    tt_markup_short(&c->svg, tt_cstr(op->name),
                    (size_t)(is_inside ? wanted : fmin(wanted, goes_left ? before : after)));
    tt_markup(&c->svg, "</text>");
}

/* Gives their number. */
static size_t choose_tall_rows(chart *g)
{
    size_t count = g->rows.len <= ALL_TALL ? g->rows.len : MOST_TALL;
    for (size_t i = 0; i < count; i++) {
        op_row *longest = NULL;
        for (op_row *op = g->rows.at; op < TT_END(g->rows); op++)
            longest = !op->is_tall && (!longest || op->weight > longest->weight) ? op : longest;
        if (longest)
            longest->is_tall = true;
    }
    return count;
}

static void draw_rows(tt_canvas *c, chart *g, tt_axis x)
{
    size_t tall = choose_tall_rows(g), thin = g->rows.len - tall;
    double pitch = fmin(SHARED_HEIGHT / fmax((double)thin, 1), THIN_HEIGHT);
    double needed = (double)tall * TALL_HEIGHT + (double)thin * pitch + 4;
    tt_panel p = tt_canvas_panel(c, x, (tt_axis){0, 1, .label = "ops, in order of start", .is_bare = true},
                                 fmax(needed, LEAST_HEIGHT));
    double y = p.top + (p.height - needed) / 2;
    for (const op_row *op = g->rows.at; op < TT_END(g->rows); op++) {
        double height = op->is_tall ? TALL_HEIGHT : pitch;
        tt_markup(&c->svg, "<g class=\"op\">");
        describe(c, g, op);
        draw_bars(c, &p, g, op, y + height / 2, 0.8 * height);
        if (op->is_tall)
            draw_label(c, &p, g, op, y + height / 2);
        tt_markup(&c->svg, "</g>\n");
        y += height;
    }
}

void tt_head_ops(tt_figure *f, const tt_plotted_step *step, uint64_t count, bool are_outermost, const char *rest)
{
    char title[64] = "Ops of the whole trace", about[128] = "";
    if (step) {
        tt_str sess = tt_intern_get(&f->sessions, step->sess);
        snprintf(title, sizeof title, "Ops of step %" PRId64, step->number);
        snprintf(about, sizeof about, " in %s%s%.40s", TT_TIME(step->length), sess.len ? ", in " : "", sess.at);
    }
    tt_canvas_heading(&f->canvas, title, "%" PRIu64 " %sop%s%s%s", count, are_outermost ? "outermost " : "",
                      tt_plural(count), about, rest);
}

static void draw(tt_figure *f, chart *g, const tt_plotted_step *step, bool is_top_level)
{
    tt_canvas *c = &f->canvas;
    char rows[64] = "", rest[128];
    if (g->stride > 1)
        snprintf(rows, sizeof rows, "; of every %" PRIu64 ", the longest is drawn", g->stride);
    snprintf(rest, sizeof rest, "%s%s", rows, g->rows.len > ALL_TALL ? ". The longest have taller rows." : "");
    tt_head_ops(f, step, g->count, is_top_level, rest);
    static const size_t of_spans[] = {HOST, WAITING, DEVICE};
    for (size_t n = 0; n < MOST_BARS; n++) {
        size_t i = n < WAITING ? n : of_spans[n - WAITING];
        if (g->has >> i & 1)
            tt_canvas_key(c, i == WAITING ? TT_KEY_LINE : TT_KEY_AREA, colour_of(g, i), "%s", g->names[i]);
    }
    int64_t origin = g->origin = step ? step->start : f->trace->first_time;
    tt_axis x = {step ? fmin((double)(g->first - origin), 0) : (double)(g->first - origin),
                 fmax((double)(g->last - origin), step ? (double)step->host_length : 0), TT_HINT_DURATION,
                 .label = step ? "time since the step began" : "time since the trace began"};
    draw_rows(c, g, x);
}

static tt_status draw_each_op(tt_figure *f, const tt_select *select, const tt_plotted_step *step, tt_error *err)
{
    /* The ops that a filter names may well be inside others. */
    tt_pivot_opts opts = {.size = sizeof opts,
                          .top_level = tt_trace_has(f->trace, TT_EV_OP) &&
                                       !tt_has_filters(select, TT_FILTER_OP | TT_FILTER_KERNEL)};
    tt_table *table;
    TT_TRY(tt_pivot(f->trace, select, &opts, &table, err));
    chart g = {.layout = tt_pivot_layout_of(f->trace, table), .stride = 1, .first = INT64_MAX, .last = INT64_MIN};
    name_bars(&g, table);
    tt_status status = tt_figure_read(table, (tt_row_watcher){see, &g}, &f->notes, err);
    if (status == TT_OK && !g.rows.len)
        status = tt_figure_lacks(f, "ops that begin and end", err);
    if (status == TT_OK)
        draw(f, &g, step, opts.top_level);
    free(g.rows.at);
    return status;
}

tt_status tt_draw_ops(tt_figure *f, tt_error *err)
{
    const tt_plotted_step *step;
    TT_TRY(tt_figure_typical_step(f, &step, err));
    tt_select select = f->select;
    char number[TT_NUMBER_ROOM];
    const char *sess = step ? tt_intern_get(&f->sessions, step->sess).at : "";
    if (step) {
        snprintf(number, sizeof number, "%" PRId64, step->number);
        select.steps = number;
        select.warmup = 0;
        if (*sess)
            select.sess = (tt_globs){&sess, 1};
    }
    tt_status status =
        tt_figure_has_causes(f) ? tt_draw_ops_by_module(f, &select, step, err) : draw_each_op(f, &select, step, err);
    if (step && (!f->select.steps || strcmp(f->select.steps, number) != 0))
        tt_note(&f->notes, TT_NOTE_REMARK, "step %s is of median length; --steps chooses another", number);
    return status;
}
