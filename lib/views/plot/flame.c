/* A flame graph, with the roots on top: of a framework's time by cause, or else of what `export --as folded` writes. */
#include <math.h>

#include "analysis/time/profile.h"
#include "views/plot/causes.h"
#include "views/plot/stacks.h"

#define LABEL_CHAR_WIDTH 6.7

enum { ROW_HEIGHT = 18, MOST_DEPTH = 128, MOST_FRAMES = 2000 };

typedef struct {
    double total, start;
    double taken; /* By the frames inside it that have been placed. */
    uint32_t stack, outer, depth;
} frame;

enum { ROOT, PYTHON, SCOPE, OP, CALL, WORK };

static const struct {
    const char *name;
    unsigned colour;
} classes[] = {{"process", TT_GREY}, {"Python", TT_PURPLE},    {"module or scope", TT_GREEN},
               {"op", TT_SKY},       {"runtime call", TT_RED}, {"device work", TT_ORANGE}};

static size_t class_of(const tt_stack *stack)
{
    unsigned kind = stack->kind;
    if (stack->outer == TT_NONE)
        return ROOT;
    if (kind == TT_EV_FRAME || kind == TT_EV_COLLECTION)
        return PYTHON;
    if (kind == TT_EV_OP || kind == TT_EV_PHASE)
        return OP;
    if (kind == TT_EV_CALL)
        return CALL;
    return tt_is_device_work(kind) ? WORK : SCOPE;
}

/* A frame comes after the one that it is in, and after its wider siblings. */
static int widest_first(const void *a, const void *b, void *all)
{
    const frame *x = (const frame *)all + *(const uint32_t *)a, *y = (const frame *)all + *(const uint32_t *)b;
    return x->total != y->total ? TT_ORDER(y->total, x->total) : TT_ORDER(x->stack, y->stack);
}

/* What tells a C++ name from others: "void ns::gemm<float>(int)" is "gemm". `name` has a NUL after it. */
static tt_str gist_of(tt_str name)
{
    const char *start = name.at, *end = start;
    for (; *end && ((*end != '<' && *end != '(') || tt_str_starts(tt_cstr(end), TT_STR("(anonymous"))); end++)
        if ((end[0] == ':' && (end[1] == ':' || end[1] == ' ')) ||
            (end == name.at + 3 && tt_str_starts(name, TT_STR("void "))))
            start = end + 2;
    return start < end ? tt_str_between(start, end) : name;
}

static void draw_frame(tt_canvas *c, const tt_panel *p, const tt_folded *stacks, const frame *at)
{
    const tt_stack *stack = &stacks->stacks.at[at->stack];
    tt_str name = tt_intern_get(&stacks->names, stack->name);
    double x = tt_panel_x(p, at->start), width = tt_panel_x(p, at->start + at->total) - x;
    double y = p->top + at->depth * ROW_HEIGHT;
    tt_buf_printf(&c->svg,
                  "<rect class=\"stack\" x=\"%s\" y=\"%s\" width=\"%s\" height=\"%d\" fill=\"%s\" fill-opacity=\"%s\">",
                  TT_PX(x), TT_PX(y), TT_PX(width > 2 ? width - 0.6 : width), ROW_HEIGHT - 1,
                  stack->cause ? tt_cause_colour(stack->cause) : tt_colours[classes[class_of(stack)].colour],
                  stack->is_gap ? ".35" : ".65");
    tt_canvas_tooltip(c, "%s: %s, %s%%", name.at, TT_TIME(at->total), TT_PX(100 * at->total / p->x.high));
    tt_markup(&c->svg, "</rect>\n");
    size_t room = (size_t)fmax((width - 4) / LABEL_CHAR_WIDTH, 0);
    if (room < 5)
        return;
    /* A module's path begins with that of the one above it. */
    tt_str above = stack->outer == TT_NONE ? name : tt_intern_get(&stacks->names, stacks->stacks.at[stack->outer].name);
    if (stack->kind == TT_EV_MODULE && name.len > above.len + 1 && tt_str_starts(name, above) &&
        name.at[above.len] == '.')
        name = tt_cstr(name.at + above.len + 1);
    if (name.len > room && class_of(stack) >= OP)
        name = gist_of(name);
    tt_buf_printf(&c->svg, "<text class=\"label\" x=\"%s\" y=\"%s\">", TT_PX(x + 3), TT_PX(y + 12.5));
    tt_markup_short(&c->svg, name, room);
    tt_markup(&c->svg, "</text>\n");
}

static tt_status draw_frames(tt_figure *f, const tt_folded *stacks, frame *frames, uint32_t *order, tt_error *err)
{
    uint32_t count = (uint32_t)stacks->stacks.len, shown = 0, depth = 0;
    double whole = 0, taken = 0;
    for (uint32_t i = count; i--;) { /* An outer stack has the lower index. */
        frames[i].stack = order[i] = i;
        frames[i].outer = stacks->stacks.at[i].outer;
        frames[i].total += (double)TT_MAX(stacks->stacks.at[i].weight, 0);
        *(frames[i].outer == TT_NONE ? &whole : &frames[frames[i].outer].total) += frames[i].total;
    }
    if (whole <= 0)
        return tt_figure_lacks(f, stacks->by_device ? "device work" : "ops or scopes that take time", err);
    qsort_r(order, count, sizeof *order, widest_first, frames);
    bool is_used[TT_COUNT(classes)] = {0};
    uint32_t causes = 0;
    for (; shown < TT_MIN(count, MOST_FRAMES) && frames[order[shown]].total * 2 * TT_PANEL_WIDTH >= whole; shown++) {
        frame *at = &frames[order[shown]], *outer = at->outer == TT_NONE ? NULL : &frames[at->outer];
        at->depth = outer ? outer->depth + 1 : 0;
        at->start = outer ? outer->start + outer->taken : taken;
        *(outer ? &outer->taken : &taken) += at->total;
        depth = TT_MAX(depth, at->depth + 1);
        is_used[class_of(&stacks->stacks.at[at->stack])] = true;
        causes |= 1u << stacks->stacks.at[at->stack].cause;
    }
    if (depth > MOST_DEPTH)
        tt_note(&f->notes, TT_NOTE_LEFT_OUT, "stacks are cut off below %d frames; 'export --as folded' has them whole",
                MOST_DEPTH);
    depth = TT_MAX(TT_MIN(depth, MOST_DEPTH), 3);
    tt_canvas *c = &f->canvas;
    bool has_causes = causes > 1u << TT_NO_CAUSE;
    tt_canvas_heading(c, stacks->by_device ? "Flame graph of device time" : "Flame graph of host time",
                      "%s in all. Each frame is under the one that called it, and the widest comes first.%s",
                      TT_TIME(whole),
                      !has_causes         ? ""
                      : stacks->by_device ? " Where the device is idle, they are fainter."
                                          : " Between ops, they are fainter.");
    tt_add_cause_keys(c, TT_KEY_TINT, causes);
    for (size_t i = 0; i < TT_COUNT(classes); i++)
        if (is_used[i] && !has_causes)
            tt_canvas_key(c, TT_KEY_TINT, classes[i].colour, "%s", classes[i].name);
    tt_panel p = tt_canvas_panel(c, (tt_axis){0, whole, TT_HINT_DURATION, .label = "time, added up"},
                                 (tt_axis){0, 1, .label = "depth", .is_bare = true}, depth * ROW_HEIGHT + 4);
    for (uint32_t i = 0; i < shown; i++)
        if (frames[order[i]].depth < depth)
            draw_frame(c, &p, stacks, &frames[order[i]]);
    return TT_OK;
}

static tt_status draw(tt_figure *f, const tt_folded *stacks, tt_error *err)
{
    frame *frames = calloc(stacks->stacks.len + 1, sizeof *frames);
    uint32_t *order = calloc(stacks->stacks.len + 1, sizeof *order);
    tt_status status = frames && order ? draw_frames(f, stacks, frames, order, err) : tt_no_memory(err);
    free(frames);
    free(order);
    return status;
}

static tt_status finish(tt_scene *s, tt_error *err)
{
    tt_figure *f = s->writer->context;
    tt_notes_copy(&f->notes, NULL, &s->query.notes);
    TT_NEED(!s->failed, err);
    return draw(f, s->state, err);
}

static tt_status draw_by_cause(tt_figure *f, const tt_select *select, tt_error *err)
{
    tt_folded stacks = {.by_device = tt_goes_by_device(f->trace, f->opts.clock)};
    tt_status status = tt_gather_stacks(f, select, &stacks, err);
    if (status == TT_OK)
        status = draw(f, &stacks, err);
    tt_folded_free(&stacks);
    return status;
}

tt_status tt_draw_flame(tt_figure *f, tt_error *err)
{
    tt_select select = tt_figure_timed(f);
    bool lacks_device = f->opts.clock == TT_CLOCK_DEVICE && !tt_has_device_work(f->trace);
    if (tt_figure_has_causes(f) && !lacks_device)
        return draw_by_cause(f, &select, err);
    tt_export_opts opts = {sizeof opts, TT_AS_FOLDED, f->opts.clock};
    tt_scene_writer writer = tt_folded_writer;
    writer.finish = finish;
    writer.context = f;
    return tt_scene_play(f->trace, &select, opts, &writer, NULL, err);
}
