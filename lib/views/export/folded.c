/* Folded stacks, for flame graphs: a line for each stack, with its own nanoseconds. */
#include <inttypes.h>

#include "analysis/time/profile.h"
#include "util/arrays.h"
#include "views/export/folded.h"

enum { LAUNCH_WINDOW = 1 << 20 };
enum { MOST_FRAMES = 4096 }; /* Each line spells its whole stack, so the file grows with the square of this. */

static void start(tt_scene *s)
{
    ((tt_folded *)s->state)->by_device = tt_goes_by_device(s->query.trace, s->opts.clock);
}

uint32_t tt_folded_push(tt_folded *f, uint32_t outer, tt_str text)
{
    uint16_t depth = outer == TT_NONE ? 1 : f->stacks.at[outer].depth + 1;
    f->is_cut |= depth > MOST_FRAMES;
    if (depth > MOST_FRAMES)
        return outer;
    uint32_t name = tt_intern(&f->names, text);
    uint32_t index =
        TT_FIND_OR_PUSH(f->stack_at, name, outer, f->stacks, (tt_stack){.outer = outer, .name = name, .depth = depth});
    return name == TT_NONE ? TT_NONE : index;
}

static uint32_t push(tt_scene *s, uint32_t outer, tt_str text)
{
    uint32_t index = tt_folded_push(s->state, outer, text);
    s->failed |= index == TT_NONE;
    return s->failed ? TT_NONE : index;
}

static bool is_on_host(unsigned kind)
{
    return kind != TT_EV_ITER_START && (kind < TT_EV_KERNEL || kind > TT_EV_DEVICE_NOTE);
}

static uint32_t begin(tt_scene *s, uint32_t index, const tt_item *slice)
{
    tt_folded *f = s->state;
    const tt_lane *lane = &s->lanes.at[index];
    size_t at = slice->launch % LAUNCH_WINDOW;
    if (!is_on_host(slice->kind) && !tt_is_device_work(slice->kind))
        return TT_NONE;
    uint32_t outer = lane->open.len ? lane->open.at[lane->open.len - 1].mark : TT_NONE;
    if (!is_on_host(slice->kind))
        outer = slice->launch && at < f->launches.len && f->launches.at[at].number == slice->launch
                    ? f->launches.at[at].stack
                    : TT_NONE;
    if (outer == TT_NONE)
        outer = push(s, TT_NONE, tt_group_name(s, lane->group));
    if (slice->kind == TT_EV_CALL && slice->launch && !(s->failed |= !TT_EXTEND(f->launches, at + 1)))
        f->launches.at[at] = (tt_stack_launch){slice->launch, outer};
    uint32_t own = push(s, outer, tt_item_name(s, slice));
    if (own != TT_NONE)
        f->stacks.at[own].kind = slice->kind;
    if (own != TT_NONE && f->by_device && !is_on_host(slice->kind))
        f->stacks.at[own].weight = tt_plus(f->stacks.at[own].weight, slice->end - slice->time);
    return own;
}

static void end(tt_scene *s, uint32_t lane, const tt_open_slice *slice)
{
    (void)lane;
    tt_folded *f = s->state;
    if (slice->mark != TT_NONE && !f->by_device && is_on_host(slice->kind))
        f->stacks.at[slice->mark].weight =
            tt_plus(f->stacks.at[slice->mark].weight, slice->end - slice->time - slice->inner);
}

/* The format has no escapes. */
static void add_name(tt_buf *out, tt_str name)
{
    for (size_t i = 0; i < name.len; i++)
        tt_buf_byte(out, name.at[i] == ';' ? ',' : (unsigned char)name.at[i] < ' ' ? ' ' : (unsigned char)name.at[i]);
}

static tt_status finish(tt_scene *s, tt_error *err)
{
    tt_folded *f = s->state;
    TT_VEC(uint32_t) path = {0};
    tt_status status = TT_OK;
    for (uint32_t i = 0; i < f->stacks.len && status == TT_OK; i++) {
        if (f->stacks.at[i].weight <= 0)
            continue;
        for (uint32_t at = i; at != TT_NONE; at = f->stacks.at[at].outer)
            s->failed |= !TT_PUSH(path, f->stacks.at[at].name);
        while (path.len) {
            add_name(&s->out, tt_intern_get(&f->names, path.at[--path.len]));
            tt_buf_byte(&s->out, path.len ? ';' : ' ');
        }
        tt_buf_printf(&s->out, "%" PRId64 "\n", f->stacks.at[i].weight);
        status = tt_scene_drain(s, err);
    }
    free(path.at);
    if (f->is_cut)
        tt_note(&s->query.trace->notes, TT_NOTE_REMARK,
                "what is deeper than %d frames counts as its caller at that depth", MOST_FRAMES);
    if (f->by_device)
        tt_note(&s->query.trace->notes, TT_NOTE_REMARK,
                "stacks are weighed by device time; --clock host goes by the host's");
    return status;
}

void tt_folded_free(tt_folded *f)
{
    tt_interner_free(&f->names);
    tt_map_free(&f->stack_at);
    free(f->stacks.at);
    free(f->launches.at);
}

static void release(void *state)
{
    tt_folded_free(state);
}

const tt_scene_writer tt_folded_writer = {
    .state_size = sizeof(tt_folded),
    .start = start,
    .begin = begin,
    .end = end,
    .finish = finish,
    .release = release,
};
