/* A Gantt chart of one step, with a row for each module and a colour for each cause: a panel for the host, and one for
 * the devices. */
#include <inttypes.h>
#include <math.h>

#include "util/arrays.h"
#include "util/sums.h"
#include "util/text.h"
#include "views/plot/causes.h"
#include "views/plot/lanes.h"

enum { MOST_MODULE_ROWS = 32, MOST_TYPE_ROWS = 8, MOST_ROWS_WITHOUT_MODULES = 20, DEEPEST = 12, MOST_BARS = 1500 };
enum { ROW_HEIGHT = 14, INDENT = 230, TIME_WIDTH = 56, LONGEST_LABEL = 36 };

typedef struct {
    uint32_t name; /* Among the chart's `names`. */
    tt_lane_kind kind;
    bool is_rest;
    int64_t first, time;
    size_t place; /* From the top. */
} row;

/* How modules' paths are shortened, so that several share a row. */
typedef struct {
    size_t depth;
    bool joins_layers; /* "layers.3" becomes "layers.*", and a profiler's "Linear_3" becomes "Linear_*". */
} folding;

typedef struct {
    tt_canvas *canvas;
    tt_lanes all;
    bool on_device; /* The panel in hand, which the rest is of. */
    tt_interner names;
    TT_VEC(row) rows;
    TT_VEC(tt_bar) bars; /* With a row in place of their lane. */
    tt_map row_at;
    tt_buf text;
    int64_t origin;
} chart;

/* All of it, unless it is a number or ends in an underscore and one. */
static size_t length_before_number(tt_str text)
{
    size_t len = text.len;
    while (len && text.at[len - 1] >= '0' && text.at[len - 1] <= '9')
        len--;
    return !len || text.at[len - 1] == '_' ? len : text.len;
}

static tt_str fold_path(tt_buf *out, tt_str path, folding how)
{
    out->len = 0;
    const char *at = path.at, *end = path.at + path.len;
    for (size_t depth = 0; depth < how.depth && at < end; depth++) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        tt_str part = tt_str_between(at, dot ? dot : end);
        if (depth)
            tt_buf_byte(out, '.');
        size_t kept = how.joins_layers ? length_before_number(part) : part.len;
        tt_buf_add(out, part.at, kept);
        if (kept < part.len)
            tt_buf_byte(out, '*');
        at = dot ? dot + 1 : end;
    }
    return tt_buf_view(out);
}

static bool is_lane_of(const chart *g, const tt_bar_lane *lane, tt_lane_kind kind)
{
    return lane->on_device == g->on_device && lane->kind == kind;
}

static size_t count_rows(chart *g, folding how)
{
    tt_interner seen = {0};
    for (const tt_bar_lane *lane = g->all.lanes.at; lane < TT_END(g->all.lanes); lane++)
        if (is_lane_of(g, lane, TT_LANE_MODULE))
            g->canvas->svg.failed |=
                tt_intern(&seen, fold_path(&g->text, tt_intern_get(&g->all.texts, lane->name), how)) == TT_NONE;
    size_t count = seen.items.len;
    tt_interner_free(&seen);
    return count;
}

/* The one that tells the most modules apart in the rows that there are. */
static folding choose_folding(chart *g)
{
    folding best = {1, true};
    size_t most = 0;
    for (int joins = 0; joins < 2; joins++)
        for (size_t depth = DEEPEST; depth; depth--) {
            size_t count = count_rows(g, (folding){depth, joins});
            if (count <= MOST_MODULE_ROWS && count > most) {
                best = (folding){depth, joins};
                most = count;
            }
        }
    return best;
}

static bool add_to_row(chart *g, tt_bar_lane *lane, tt_str name, bool is_rest)
{
    row fresh = {tt_intern(&g->names, name), lane->kind, is_rest, .first = INT64_MAX};
    lane->row = TT_FIND_OR_PUSH(g->row_at, fresh.name, 2u * lane->kind + is_rest, g->rows, fresh);
    if (fresh.name == TT_NONE || lane->row == TT_NONE)
        return false;
    row *it = &g->rows.at[lane->row];
    it->first = TT_MIN(it->first, lane->first);
    it->time = tt_plus(it->time, lane->time);
    return true;
}

/* Gives the `most` longest types a row of their own. */
static bool add_type_rows(chart *g, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        tt_bar_lane *longest = NULL;
        for (tt_bar_lane *lane = g->all.lanes.at; lane < TT_END(g->all.lanes); lane++)
            if (is_lane_of(g, lane, TT_LANE_TYPE) && lane->row == TT_NONE && (!longest || lane->time > longest->time))
                longest = lane;
        if (longest && !add_to_row(g, longest, tt_intern_get(&g->all.texts, longest->name), false))
            return false;
    }
    for (tt_bar_lane *lane = g->all.lanes.at; lane < TT_END(g->all.lanes); lane++)
        if (is_lane_of(g, lane, TT_LANE_TYPE) && lane->row == TT_NONE &&
            !add_to_row(g, lane, g->on_device ? TT_STR("(other work)") : TT_STR("(other ops)"), true))
            return false;
    return true;
}

static bool make_rows(chart *g)
{
    folding how = choose_folding(g);
    size_t modules = 0;
    for (tt_bar_lane *lane = g->all.lanes.at; lane < TT_END(g->all.lanes); lane++) {
        lane->row = TT_NONE;
        bool ok = true;
        if (is_lane_of(g, lane, TT_LANE_ALL)) {
            ok = add_to_row(g, lane, g->on_device ? TT_STR("(all work)") : TT_STR("(everything)"), false);
        } else if (is_lane_of(g, lane, TT_LANE_GAPS)) {
            ok = add_to_row(g, lane, TT_STR("(between ops)"), false);
        } else if (is_lane_of(g, lane, TT_LANE_MODULE)) {
            tt_str name = fold_path(&g->text, tt_intern_get(&g->all.texts, lane->name), how);
            bool is_rest = modules >= MOST_MODULE_ROWS && tt_intern_find(&g->names, name) == TT_NONE;
            size_t before = g->rows.len;
            ok = add_to_row(g, lane, is_rest ? TT_STR("(other modules)") : name, is_rest);
            modules += g->rows.len - before;
        }
        if (!ok)
            return false;
    }
    return add_type_rows(g, modules ? MOST_TYPE_ROWS : MOST_ROWS_WITHOUT_MODULES);
}

static bool is_above(const row *a, const row *b)
{
    if (a->kind != b->kind)
        return a->kind < b->kind;
    if (a->is_rest != b->is_rest)
        return b->is_rest;
    return a->first != b->first ? a->first < b->first : a < b;
}

static int by_row_and_start(const void *a, const void *b)
{
    const tt_bar *x = a, *y = b;
    if (x->lane != y->lane)
        return TT_ORDER(x->lane, y->lane);
    return x->start != y->start ? TT_ORDER(x->start, y->start) : TT_ORDER(x->end, y->end);
}

static void join_bars(chart *g, double grain)
{
    size_t kept = 0, last[TT_CAUSES] = {0}; /* By cause, plus one. */
    for (size_t i = 0; i < g->bars.len; i++) {
        tt_bar bar = g->bars.at[i];
        tt_bar *before = last[bar.cause] ? &g->bars.at[last[bar.cause] - 1] : NULL;
        if (before && before->lane == bar.lane && tt_join_bars(before, &bar, grain))
            continue;
        g->bars.at[kept++] = bar;
        last[bar.cause] = kept;
    }
    g->bars.len = kept;
}

static bool lay_out(chart *g, const tt_axis *x)
{
    g->rows.len = g->bars.len = 0;
    tt_map_free(&g->row_at);
    g->row_at = (tt_map){0};
    if (!make_rows(g))
        return false;
    for (row *it = g->rows.at; it < TT_END(g->rows); it++)
        for (const row *other = g->rows.at; other < TT_END(g->rows); other++)
            it->place += is_above(other, it);
    for (size_t i = 0; i < g->all.bars.len; i++) {
        tt_bar bar = g->all.bars.at[i];
        bar.lane = g->all.lanes.at[bar.lane].row;
        if (bar.lane != TT_NONE && !TT_PUSH(g->bars, bar))
            return false;
    }
    TT_SORT(g->bars, by_row_and_start);
    double grain = 2 * fmax(x->high - x->low, 1) / (TT_PANEL_WIDTH - INDENT);
    do {
        join_bars(g, grain);
        grain *= 1.5;
    } while (g->bars.len > MOST_BARS);
    return true;
}

static void draw_bar(chart *g, const tt_panel *p, const tt_bar *bar, double top)
{
    tt_canvas *c = g->canvas;
    double left = tt_panel_x(p, (double)(bar->start - g->origin));
    double width = fmax(tt_panel_x(p, (double)(bar->end - g->origin)) - left, 1);
    double filled = (tt_panel_x(p, p->x.low + (double)bar->busy) - tt_panel_x(p, p->x.low)) / width;
    tt_buf_printf(&c->svg, "<rect x=\"%s\" y=\"%s\" width=\"%s\" height=\"%d\" fill=\"%s\"", TT_PX(left),
                  TT_PX(top + 1), TT_PX(width), ROW_HEIGHT - 2, tt_cause_colour(bar->cause));
    /* Or a row of specks would look as busy as a row of long ops. */
    if (filled < 0.9)
        tt_buf_printf(&c->svg, " opacity=\"%s\"", TT_PX(fmax(filled, 0.4)));
    tt_buf_byte(&c->svg, '>');
    const char *name = tt_intern_get(&g->all.texts, bar->name).at, *cause = tt_cause_names[bar->cause];
    if (g->rows.at[bar->lane].kind == TT_LANE_ALL || !*name)
        tt_canvas_tooltip(c, "%s: %s", cause, TT_TIME(bar->busy));
    else if (bar->count > 1)
        tt_canvas_tooltip(c, "%s and %" PRIu64 " more: %s, %s", name, bar->count - 1, TT_TIME(bar->busy), cause);
    else
        tt_canvas_tooltip(c, "%s: %s, %s", name, TT_TIME(bar->busy), cause);
    tt_markup(&c->svg, "</rect>");
}

static bool has_one_model(const chart *g, tt_str root)
{
    for (const row *it = g->rows.at; it < TT_END(g->rows); it++)
        if (it->kind == TT_LANE_MODULE && !it->is_rest && !tt_str_starts(tt_intern_get(&g->names, it->name), root))
            return false;
    return true;
}

/* A path's last parts say the most. */
static tt_str label_of(const chart *g, const row *it)
{
    tt_str name = tt_intern_get(&g->names, it->name), root = {name.at, strcspn(name.at, ".")};
    if (it->kind == TT_LANE_MODULE && root.len < name.len && has_one_model(g, root))
        name = tt_cstr(name.at + root.len); /* The dot shows that something is left out. */
    for (const char *dot; it->kind == TT_LANE_MODULE && name.len > LONGEST_LABEL && (dot = strchr(name.at + 1, '.'));)
        name = tt_cstr(dot);
    return name;
}

static void draw_rows(chart *g, const tt_panel *p)
{
    tt_canvas *c = g->canvas;
    const tt_bar *bar = g->bars.at;
    for (uint32_t i = 0; i < g->rows.len; i++) {
        const row *it = &g->rows.at[i];
        double top = p->top + (double)it->place * ROW_HEIGHT;
        tt_buf_printf(&c->svg, "<g class=\"row\"><rect class=\"band%s\" x=\"16\" y=\"%s\" width=\"%d\" height=\"%d\">",
                      it->place % 2 ? " odd" : "", TT_PX(top), TT_PANEL_LEFT + TT_PANEL_WIDTH - 16, ROW_HEIGHT);
        tt_canvas_tooltip(c, "%s", tt_intern_get(&g->names, it->name).at);
        tt_buf_printf(&c->svg, "</rect><text class=\"label\" x=\"%d\" y=\"%s\" text-anchor=\"end\">",
                      TT_PANEL_LEFT + INDENT - TIME_WIDTH, TT_PX(top + 11));
        tt_markup_short(&c->svg, label_of(g, it), LONGEST_LABEL);
        tt_buf_printf(&c->svg, "</text><text class=\"label faint\" x=\"%d\" y=\"%s\" text-anchor=\"end\">%s</text>",
                      TT_PANEL_LEFT + INDENT - 5, TT_PX(top + 11), TT_TIME(it->time));
        for (; bar < TT_END(g->bars) && bar->lane == i; bar++)
            draw_bar(g, p, bar, top);
        tt_markup(&c->svg, "</g>\n");
    }
}

static bool draw_panel(chart *g, bool on_device, tt_axis x)
{
    g->on_device = on_device;
    if (!lay_out(g, &x))
        return false;
    tt_panel p = tt_canvas_panel(g->canvas, x, (tt_axis){0, 1, .label = "", .is_bare = true},
                                 (double)g->rows.len * ROW_HEIGHT + 2);
    draw_rows(g, &p);
    return !g->text.failed;
}

static bool draw(tt_figure *f, chart *g, const tt_plotted_step *step)
{
    g->origin = step ? step->start : f->trace->first_time;
    tt_axis host = {INFINITY, -INFINITY, TT_HINT_DURATION, .indent = INDENT,
                    .label = step ? "time since the step began" : "time since the trace began"};
    tt_axis device = host;
    if (step) {
        host.low = 0;
        host.high = (double)step->host_length;
    }
    uint32_t used = 0;
    for (const tt_bar *bar = g->all.bars.at; bar < TT_END(g->all.bars); bar++) {
        tt_axis *x = g->all.lanes.at[bar->lane].on_device ? &device : &host;
        x->low = fmin(x->low, (double)(bar->start - g->origin));
        x->high = fmax(x->high, (double)(bar->end - g->origin));
        used |= 1u << bar->cause;
    }
    bool has_host = host.low <= host.high, has_device = g->all.kernels > 0;
    bool is_ahead = has_host && has_device && device.high > 2 * host.high - host.low;
    if (!is_ahead) {
        host.low = device.low = fmin(host.low, device.low);
        host.high = device.high = fmax(host.high, device.high);
    }
    tt_head_ops(f, step, g->all.ops, true, ". Ops outside modules go by their type, and faint bars are partly empty.");
    tt_add_cause_keys(g->canvas, TT_KEY_AREA, used);
    if (has_host && has_device)
        tt_canvas_caption(g->canvas, "On the host%s", is_ahead ? ", which runs ahead of the device" : "");
    if (has_host && !draw_panel(g, false, host))
        return false;
    if (has_device)
        tt_canvas_caption(g->canvas, "On the device%s", is_ahead ? ", on a scale of its own" : "");
    return !has_device || draw_panel(g, true, device);
}

tt_status tt_draw_ops_by_module(tt_figure *f, const tt_select *select, const tt_plotted_step *step, tt_error *err)
{
    chart g = {.canvas = &f->canvas};
    tt_status status = tt_gather_lanes(f, select, &g.all, err);
    if (status == TT_OK && !g.all.ops && !g.all.kernels)
        status = tt_figure_lacks(f, "ops that begin and end", err);
    if (status == TT_OK && !draw(f, &g, step))
        status = tt_no_memory(err);
    tt_lanes_free(&g.all);
    tt_interner_free(&g.names);
    tt_map_free(&g.row_at);
    TT_FREE_EACH(g.rows.at, g.bars.at, g.text.at);
    return status;
}
