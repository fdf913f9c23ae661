/* A Gantt chart of one step: a row for each row of `pivot`, with a bar for each of its phases. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/pivot.h"
#include "memory/statistics.h"
#include "plot/figure.h"

enum { MOST_ROWS = 1024, MOST_PHASES = 12, MOST_BARS = MOST_PHASES + 3, MOST_LABELS = 40, LONGEST_LABEL = 44 };
enum { ROW_HEIGHT = 16, LEAST_HEIGHT = 120, MOST_HEIGHT = 520, LABEL_HEIGHT = 12 };

typedef struct {
    int64_t start, end;
} bar;

typedef struct {
    uint64_t place; /* Among all the ops. */
    int64_t weight; /* Its time, but for waiting for a device. */
    uint32_t has;   /* A bit for each bar. */
    bar bars[MOST_BARS];
    char name[2 * TT_LONGEST_NAME];
} op_row;

typedef struct {
    tt_pivot_layout layout;
    size_t phase_bars;
    char names[MOST_BARS][64];
    TT_VEC(op_row) rows;
    uint64_t count, stride; /* A row is the longest of `stride` ops in a row. */
    int64_t first, last;
    uint32_t has;
} chart;

/* After the bars of phases, in the order in which they are painted. */
enum { WAITING = MOST_PHASES, HOST, DEVICE };

static unsigned colour_of(const chart *g, size_t index)
{
    static const unsigned of_spans[] = {TT_GREY, TT_BLUE, TT_ORANGE};
    static const unsigned of_phases[] = {TT_GREY, TT_SKY,    TT_PURPLE, TT_GREEN, TT_YELLOW,
                                         TT_BLUE, TT_ORANGE, TT_RED,    TT_INK};
    return index >= WAITING    ? of_spans[index - WAITING]
           : g->phase_bars > 2 ? of_phases[index % TT_COUNT(of_phases)]
                               : of_spans[index + 2 - g->phase_bars];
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
    op_row op = {.place = g->count};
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
    const tt_str engine = TT_STR("autograd::engine::evaluate_function: ");
    tt_str name = tt_cell_text(table, g->layout.op, row);
    size_t skipped = tt_str_starts(name, engine) ? engine.len : 0;
    memcpy(op.name, name.at + skipped, TT_MIN(name.len - skipped, sizeof op.name - 1));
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

static void draw_row(tt_canvas *c, const tt_panel *p, const chart *g, const op_row *op, int64_t origin)
{
    double pitch = p->height / (double)g->rows.len, middle = tt_panel_y(p, (double)op->place + 1);
    tt_buf times = {0};
    for (size_t i = 0; i < MOST_BARS; i++)
        if (op->has >> i & 1 &&
            (i >= WAITING || 10 * (double)(op->bars[i].end - op->bars[i].start) > (double)op->weight))
            tt_buf_printf(&times, "; %s %s", i == WAITING ? "waiting" : g->names[i],
                          TT_TIME(op->bars[i].end - op->bars[i].start));
    tt_markup(&c->svg, "<g class=\"op\">");
    tt_canvas_tooltip(c, "%s%s", op->name, tt_buf_view(&times).at);
    c->svg.failed |= times.failed;
    free(times.at);
    for (size_t i = 0; i < MOST_BARS; i++) {
        double x = tt_panel_x(p, (double)(op->bars[i].start - origin));
        double width = tt_panel_x(p, (double)(op->bars[i].end - origin)) - x;
        /* An op is always seen, but a phase too short for that must not paint over its neighbours. */
        bool is_last = op->has >> i == 1 && tt_panel_x(p, p->x.low + (double)op->weight) < TT_PANEL_LEFT + 1;
        if (!(op->has >> i & 1) || (i < HOST && width < 0.1 && !is_last))
            continue;
        double height = i == WAITING ? fmin(pitch / 3, 1.5) : fmax(fmin(pitch, ROW_HEIGHT) * 0.8, 1.5);
        tt_buf_printf(&c->svg, "<rect x=\"%s\" y=\"%s\" width=\"%s\" height=\"%s\" fill=\"%s\"/>", TT_PX(x),
                      TT_PX(middle - height / 2), TT_PX(i >= HOST || is_last ? fmax(width, 1) : width), TT_PX(height),
                      tt_colours[colour_of(g, i)]);
    }
    tt_markup(&c->svg, "</g>\n");
}

static int heaviest_first(const void *a, const void *b)
{
    const op_row *x = a, *y = b;
    return x->weight != y->weight ? TT_ORDER(y->weight, x->weight) : TT_ORDER(x->place, y->place);
}

/* Names the longest ops, on the side of the bars that has more room. It reorders the rows. */
static void draw_labels(tt_canvas *c, const tt_panel *p, chart *g, int64_t origin)
{
    double taken[MOST_LABELS];
    size_t count = 0;
    qsort(g->rows.at, g->rows.len, sizeof *g->rows.at, heaviest_first);
    for (const op_row *op = g->rows.at; op < g->rows.at + TT_MIN(g->rows.len, MOST_LABELS); op++) {
        double y = tt_panel_y(p, (double)op->place + 1), left = INFINITY, right = 0;
        bool is_free = true;
        for (size_t i = 0; i < count; i++)
            is_free &= fabs(taken[i] - y) >= LABEL_HEIGHT;
        for (const op_row *near = g->rows.at; is_free && near < TT_END(g->rows); near++) {
            if (fabs(tt_panel_y(p, (double)near->place + 1) - y) > LABEL_HEIGHT / 2.0)
                continue;
            left = fmin(left, tt_panel_x(p, (double)(extent_of(near).start - origin)) - 6);
            right = fmax(right, tt_panel_x(p, (double)(extent_of(near).end - origin)) + 6);
        }
        bool goes_left = left - TT_PANEL_LEFT > TT_CANVAS_WIDTH - right;
        double room = (goes_left ? left - TT_PANEL_LEFT : TT_CANVAS_WIDTH - right) / (TT_CHAR_WIDTH - 0.5);
        if (!is_free || room < fmin(12, (double)strlen(op->name)))
            continue;
        taken[count++] = y;
        tt_buf_printf(&c->svg, "<text class=\"label\" x=\"%s\" y=\"%s\"%s>", TT_PX(goes_left ? left : right),
                      TT_PX(y + 4), goes_left ? " text-anchor=\"end\"" : "");
        tt_markup_short(&c->svg, tt_cstr(op->name), (size_t)fmin(room, LONGEST_LABEL));
        tt_markup(&c->svg, "</text>\n");
    }
}

static void draw(tt_figure *f, chart *g, const tt_plotted_step *step, bool is_top_level)
{
    tt_canvas *c = &f->canvas;
    char title[64] = "Ops of the whole trace", rows[64] = "", about[128] = "";
    if (step) {
        tt_str sess = tt_intern_get(&f->sessions, step->sess);
        snprintf(title, sizeof title, "Ops of step %" PRId64, step->number);
        snprintf(about, sizeof about, " in %s%s%.40s", TT_TIME(step->length), sess.len ? ", in " : "", sess.at);
    }
    if (g->stride > 1)
        snprintf(rows, sizeof rows, "; of every %" PRIu64 ", the longest is drawn", g->stride);
    tt_canvas_heading(c, title, "%" PRIu64 " %sop%s%s%s", g->count, is_top_level ? "outermost " : "",
                      tt_plural(g->count), about, rows);
    static const size_t of_spans[] = {HOST, WAITING, DEVICE};
    for (size_t n = 0; n < MOST_BARS; n++) {
        size_t i = n < WAITING ? n : of_spans[n - WAITING];
        if (g->has >> i & 1)
            tt_canvas_key(c, i == WAITING ? TT_KEY_LINE : TT_KEY_AREA, colour_of(g, i), "%s", g->names[i]);
    }
    int64_t origin = step ? step->start : f->trace->first_time;
    tt_axis x = {step ? fmin((double)(g->first - origin), 0) : (double)(g->first - origin),
                 fmax((double)(g->last - origin), step ? (double)step->length : 0), TT_HINT_DURATION,
                 .label = step ? "time since the step began" : "time since the trace began"};
    tt_axis y = {0.5, (double)g->count + 0.5, .label = "op, in order of start", .runs_down = true};
    tt_panel p = tt_canvas_panel(c, x, y, fmin(fmax((double)g->count * ROW_HEIGHT, LEAST_HEIGHT), MOST_HEIGHT));
    for (const op_row *op = g->rows.at; op < TT_END(g->rows); op++)
        draw_row(c, &p, g, op, origin);
    draw_labels(c, &p, g, origin);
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
        select.sess = *sess ? (tt_globs){&sess, 1} : select.sess;
    }
    /* The ops that a filter names may well be inside others. */
    tt_pivot_opts opts = {.size = sizeof opts,
                          .top_level = tt_trace_has(f->trace, TT_EV_OP) && !select.op.count && !select.kernel.count};
    tt_table *table;
    TT_TRY(tt_pivot(f->trace, &select, &opts, &table, err));
    chart g = {.layout = tt_pivot_layout_of(f->trace, table), .stride = 1, .first = INT64_MAX, .last = INT64_MIN};
    name_bars(&g, table);
    tt_status status = tt_figure_read(table, (tt_row_watcher){see, &g}, &f->notes, err);
    if (status == TT_OK && !g.rows.len)
        status = tt_figure_lacks(f, "ops that begin and end", err);
    if (status == TT_OK)
        draw(f, &g, step, opts.top_level);
    if (step && (!f->select.steps || strcmp(f->select.steps, number) != 0))
        tt_note(&f->notes, "step %s is of median length; --steps chooses another", number);
    free(g.rows.at);
    return status;
}
