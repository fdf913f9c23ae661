/* An allocator's addresses against the iteration. Those that it never has are cut out, since a heap is mostly gaps. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "util/arrays.h"
#include "util/sums.h"
#include "views/plot/maps.h"

enum { MOST_PANELS = 3, HEIGHT = 280, ROWS = 16, CELLS = 128 * ROWS, LABEL_ROOM = 256 };
enum { NOT_HELD, FREE, MIXED, IN_USE, STATES };

static const unsigned colours[STATES] = {[FREE] = TT_GREY, [MIXED] = TT_SKY, [IN_USE] = TT_BLUE};

/* A run of addresses that some map has, and where it lies once the gaps are cut out. */
typedef struct {
    uint64_t origin, end;
    double offset;
} region;

typedef struct {
    TT_VEC(region) regions;
    double size;
} space;

static int by_origin(const void *a, const void *b)
{
    return TT_ORDER(((const region *)a)->origin, ((const region *)b)->origin);
}

static bool find_space(space *all, const tt_map_series *s)
{
    for (const tt_kept_map *map = s->maps.at; map < TT_END(s->maps); map++)
        for (const tt_stretch *part = map->stretches.at; part < TT_END(map->stretches); part++)
            if (!TT_PUSH(all->regions, (region){part->origin, part->end, 0}))
                return false;
    if (!all->regions.len)
        return true;
    TT_SORT(all->regions, by_origin);
    region *last = all->regions.at;
    for (const region *next = last + 1; next < TT_END(all->regions); next++) {
        if (next->origin <= last->end) {
            last->end = TT_MAX(last->end, next->end);
        } else {
            last[1] = (region){next->origin, next->end, last->offset + (double)(last->end - last->origin)};
            last++;
        }
    }
    all->regions.len = (size_t)(last - all->regions.at) + 1;
    all->size = last->offset + (double)(last->end - last->origin);
    return true;
}

static double offset_of(const space *all, uint64_t address)
{
    size_t low = 0, high = all->regions.len;
    while (high - low > 1)
        *(all->regions.at[(low + high) / 2].origin <= address ? &low : &high) = (low + high) / 2;
    return all->regions.at[low].offset + (double)(address - all->regions.at[low].origin);
}

/* Cuts the space into `count` cells. However small a block is, its cell does not look free. */
static void find_states(const space *all, const tt_kept_map *map, size_t count, uint8_t *states)
{
    double used[CELLS] = {0}, unused[CELLS] = {0}, scale = (double)count / fmax(all->size, 1);
    for (const tt_stretch *part = map->stretches.at; part < TT_END(map->stretches); part++) {
        double from = offset_of(all, part->origin) * scale, to = from + (double)(part->end - part->origin) * scale;
        for (size_t i = (size_t)from; i < count && (double)i < to; i++)
            (part->in_use ? used : unused)[i] += fmin(to, (double)i + 1) - fmax(from, (double)i);
    }
    for (size_t i = 0; i < count; i++)
        states[i] = used[i] > 0.9 ? IN_USE : used[i] > 1e-9 ? MIXED : unused[i] > 1e-9 ? FREE : NOT_HELD;
}

static void describe(char *to, const tt_maps *all, const tt_kept_map *map)
{
    char when[96] = "at the end";
    const char *sess = tt_intern_get(&all->names, map->sess).at;
    if (map->has_step)
        snprintf(when, sizeof when, "after step %" PRId64 "%s%.48s", map->step, *sess ? " of " : "", sess);
    snprintf(to, LABEL_ROOM, "%s: %s in use, %s free, the largest free chunk %s", when, TT_SIZE(map->used),
             TT_SIZE(map->free), TT_SIZE(map->largest_free));
}

/* The page's slider shows one map at a time, more finely. */
static void add_controls(tt_buf *out, const tt_maps *all, const tt_map_series *s, const space *addresses)
{
    tt_buf_printf(out, "<div class=\"maps\" data-colours=\"none %s8c %s %s\" data-row=\"%s\" data-name=\"",
                  tt_colours[colours[FREE]], tt_colours[colours[MIXED]], tt_colours[colours[IN_USE]],
                  TT_SIZE(addresses->size / ROWS));
    tt_markup_short(out, tt_intern_get(&all->names, s->allocator), TT_LONGEST_NAME);
    tt_markup(out, "\">\n");
    for (const tt_kept_map *map = s->maps.at; map < TT_END(s->maps); map++) {
        uint8_t states[CELLS];
        char label[LABEL_ROOM];
        find_states(addresses, map, CELLS, states);
        describe(label, all, map);
        tt_markup(out, "<data title=\"");
        tt_markup_text(out, tt_cstr(label));
        tt_markup(out, "\" value=\"");
        for (size_t i = 0; i < CELLS; i++)
            tt_buf_byte(out, '0' + states[i]);
        tt_markup(out, "\"></data>\n");
    }
    tt_markup(out, "</div>\n");
}

/* Steps number the axis only if they follow one another, which those of several sessions do not. */
static tt_axis axis_of(const tt_map_series *s)
{
    bool by_step = true;
    int64_t first = tt_minus(s->maps.at[0].step, (int64_t)s->maps.at[0].place);
    for (const tt_kept_map *map = s->maps.at; map < TT_END(s->maps); map++)
        by_step &= map->has_step && (uint64_t)map->step - (uint64_t)first == map->place;
    double low = (by_step ? (double)first : 1) - 0.5;
    return (tt_axis){low, low + (double)s->count, .label = by_step ? "step" : "iteration, in order of time"};
}

static void draw_panel(tt_figure *f, const tt_maps *all, const tt_map_series *s, const space *addresses)
{
    tt_canvas *c = &f->canvas;
    char label[LABEL_ROOM] = "";
    const char *sess = s->sess == TT_NONE ? "" : tt_intern_get(&all->names, s->sess).at;
    if (s->stride > 1)
        snprintf(label, sizeof label, "; of every %" PRIu64 ", the fullest is drawn", s->stride);
    tt_canvas_caption(c, "%s%s%s: %" PRIu64 " map%s%s", tt_intern_get(&all->names, s->allocator).at,
                      *sess ? " of " : "", sess, s->count, tt_plural(s->count), label);
    tt_panel p = tt_canvas_panel(
        c, axis_of(s), (tt_axis){0, addresses->size, TT_HINT_BYTES, .label = "address, without gaps"}, HEIGHT);
    double pitch = TT_PANEL_WIDTH * (double)s->stride / (double)s->count;
    tt_markup(&c->svg, "<g class=\"panel\">\n");
    for (size_t i = 0; i < s->maps.len; i++) {
        uint8_t states[HEIGHT];
        find_states(addresses, &s->maps.at[i], HEIGHT, states);
        double left = round(TT_PANEL_LEFT + (double)i * pitch);
        double width = round(TT_PANEL_LEFT + fmin((double)(i + 1) * pitch, TT_PANEL_WIDTH)) - left;
        width = fmax(width, 1);
        tt_buf_printf(&c->svg,
                      "<g class=\"map\" shape-rendering=\"crispEdges\" stroke-width=\"%s\" transform=\"translate(%s "
                      "%s) scale(1 -1)\">",
                      TT_PX(width), TT_PX(left + width / 2), TT_PX(p.top + HEIGHT));
        for (unsigned state = FREE; state < STATES; state++) {
            tt_buf_printf(&c->svg, "<path stroke=\"%s\"%s d=\"", tt_colours[colours[state]],
                          state == FREE ? " opacity=\".55\"" : "");
            for (int from = 0, to = 0; from < HEIGHT; from = to) {
                while (to < HEIGHT && states[to] == states[from])
                    to++;
                if (states[from] == state)
                    tt_buf_printf(&c->svg, "M0 %dv%d", from, to - from);
            }
            tt_markup(&c->svg, "\"/>");
        }
        tt_markup(&c->svg, "</g>");
        describe(label, all, &s->maps.at[i]);
        tt_canvas_strip(c, &p, left, width);
        tt_canvas_tooltip(c, "%s", label);
        tt_markup(&c->svg, "</rect>\n");
    }
    tt_markup(&c->svg, "</g>\n");
}

static int fullest_first(const void *a, const void *b)
{
    const tt_map_series *x = a, *y = b;
    if (x->peak != y->peak)
        return TT_ORDER(y->peak, x->peak);
    return x->allocator != y->allocator ? TT_ORDER(x->allocator, y->allocator) : TT_ORDER(x->sess, y->sess);
}

static tt_status draw(tt_figure *f, tt_maps *all, tt_error *err)
{
    TT_TRY(tt_maps_gather(all, f, err));
    if (!all->series.len)
        return tt_figure_lacks(f, "memory maps at the end of an iteration", err);
    TT_SORT(all->series, fullest_first);
    size_t panels = TT_MIN(all->series.len, f->controls ? MOST_PANELS - 1 : MOST_PANELS);
    if (panels < all->series.len)
        tt_note(&f->notes, TT_NOTE_MORE_ROWS,
                "these are the %zu fullest of %zu allocators; --device and --sess choose others", panels,
                all->series.len);
    tt_canvas *c = &f->canvas;
    tt_canvas_heading(c, "Memory map",
                      "At the end of each iteration. Blank addresses are not the allocator's at that time.");
    tt_canvas_key(c, TT_KEY_AREA, colours[IN_USE], "in use");
    tt_canvas_key(c, TT_KEY_AREA, colours[MIXED], "partly in use");
    tt_canvas_key(c, TT_KEY_TINT, colours[FREE], "free");
    for (const tt_map_series *s = all->series.at; s < all->series.at + panels; s++) {
        space addresses = {0};
        bool found = find_space(&addresses, s);
        if (found && addresses.regions.len)
            draw_panel(f, all, s, &addresses);
        if (found && addresses.regions.len && f->controls)
            add_controls(f->controls, all, s, &addresses);
        free(addresses.regions.at);
        TT_NEED(found, err);
    }
    return TT_OK;
}

tt_status tt_draw_memmap(tt_figure *f, tt_error *err)
{
    tt_maps all = {0};
    tt_status status = draw(f, &all, err);
    tt_maps_free(&all);
    return status;
}
