/* How totals grow coarser: ranges are joined, and at last their steps are merged. */
#include "totals/range.h"

typedef TT_VEC(uint32_t) indexes;

static uint32_t copy_text(tt_range *to, const tt_range *from, uint32_t id)
{
    return tt_intern(&to->texts, tt_intern_get(&from->texts, id));
}

/* `groups` leads from the groups of `from` to those of `to`. */
static bool add_cells(tt_range *to, const tt_range *from, const indexes *groups)
{
    tt_map cells = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < to->cells.len; i++)
        ok = tt_map_put(&cells, to->cells.at[i].key, to->cells.at[i].bucket, i);
    for (const tt_profile_row *cell = from->cells.at; ok && cell < TT_END(from->cells); cell++) {
        uint32_t key = copy_text(to, from, cell->key), group = groups->at[cell->bucket];
        uint32_t at = tt_map_get(&cells, key, group);
        if (at == TT_NONE)
            ok = key != TT_NONE && tt_map_put(&cells, key, group, at = (uint32_t)to->cells.len) &&
                 TT_PUSH(to->cells, (tt_profile_row){.key = key, .bucket = group});
        ok = ok && tt_add_cell(&to->cells.at[at], cell, to->groups.at[group].role == TT_GROUP_OUTSIDE);
    }
    tt_map_free(&cells);
    return ok;
}

static double length_of(const tt_step *step)
{
    return (double)(step->end - step->start) * (double)tt_steps_in(step);
}

static int by_step(const void *a, const void *b)
{
    const tt_step_memory *x = a, *y = b;
    return x->step != y->step ? TT_ORDER(x->step, y->step) : TT_ORDER(x->device, y->device);
}

/* Gives step `at` the memory of step `index` of `from`, which starts at `*next`. Call it before the steps themselves
 * are added up. `by_device` has the rows that may be added to. */
static bool add_memory(tt_range *to, uint32_t at, const tt_range *from, size_t index, size_t *next, tt_map *by_device)
{
    for (; *next < from->memory.len && from->memory.at[*next].step == index; ++*next) {
        tt_step_memory row = from->memory.at[*next];
        row.step = at;
        if ((row.device = copy_text(to, from, row.device)) == TT_NONE)
            return false;
        uint32_t known = by_device ? tt_map_get(by_device, at, row.device) : TT_NONE;
        if (known != TT_NONE)
            tt_add_levels(to->memory.at[known].levels, row.levels, length_of(&to->steps.at[at].step),
                          length_of(&from->steps.at[index].step));
        else if ((by_device && !tt_map_put(by_device, at, row.device, (uint32_t)to->memory.len)) ||
                 !TT_PUSH(to->memory, row))
            return false;
    }
    return true;
}

/* Parts of a step have a group to themselves. */
static bool add_steps(tt_range *to, const tt_range *from, const indexes *groups, tt_map *parts, tt_map *by_device)
{
    for (uint32_t i = 0; i < to->steps.len; i++)
        if (to->groups.at[to->steps.at[i].group].role == TT_GROUP_PART &&
            !tt_map_put(parts, to->steps.at[i].group, 0, i))
            return false;
    for (uint32_t i = 0; parts->len && i < to->memory.len; i++) {
        const tt_step_memory *row = &to->memory.at[i];
        if (tt_map_get(parts, to->steps.at[row->step].group, 0) == row->step &&
            !tt_map_put(by_device, row->step, row->device, i))
            return false;
    }
    bool has_joined = false;
    for (size_t i = 0, memory = 0; i < from->steps.len; i++) {
        tt_range_step row = from->steps.at[i];
        uint32_t at = tt_map_get(parts, row.group = groups->at[row.group], 0);
        if (!add_memory(to, at == TT_NONE ? (uint32_t)to->steps.len : at, from, i, &memory,
                        at == TT_NONE ? NULL : by_device) ||
            (at == TT_NONE && !TT_PUSH(to->steps, row)))
            return false;
        if (at != TT_NONE) {
            tt_add_part(&to->steps.at[at].step, &row.step);
            to->steps.at[at].is_unusual |= row.is_unusual;
            has_joined = true;
        }
    }
    if (has_joined && to->memory.len)
        qsort(to->memory.at, to->memory.len, sizeof *to->memory.at, by_step);
    return true;
}

static bool append(tt_range *to, const tt_range *from, bool loosely)
{
    indexes groups = {0};
    tt_map parts = {0}, by_device = {0};
    bool ok = TT_EXTEND(groups, from->groups.len);
    for (const tt_range_step *row = from->steps.at; ok && loosely && row < TT_END(from->steps); row++)
        groups.at[row->group] = row->step.started && row->step.ended && !row->is_unusual;
    for (size_t i = 0; ok && i < from->groups.len; i++) {
        tt_group group = from->groups.at[i];
        if (groups.at[i] && group.role == TT_GROUP_PART)
            group = (tt_group){.track = group.track, .role = TT_GROUP_STEPS};
        ok = (groups.at[i] = tt_range_group(to, group)) != TT_NONE;
    }
    ok = ok && add_cells(to, from, &groups) && add_steps(to, from, &groups, &parts, &by_device);
    to->from = to->kinds ? TT_MIN(to->from, from->from) : from->from;
    to->to = to->kinds ? TT_MAX(to->to, from->to) : from->to;
    to->kinds |= from->kinds;
    to->missed += from->missed;
    free(groups.at);
    tt_map_free(&parts);
    tt_map_free(&by_device);
    return ok;
}

static bool has_parts(const tt_range *r)
{
    for (const tt_group *group = r->groups.at; group < TT_END(r->groups); group++)
        if (group->role == TT_GROUP_PART)
            return true;
    return false;
}

bool tt_range_join(tt_range *r, const tt_range *next, bool loosely)
{
    if (!append(r, next, false))
        return false;
    if (!loosely || !has_parts(r))
        return true;
    tt_range regrouped = {0};
    bool ok = append(&regrouped, r, true);
    tt_range_free(r);
    *r = regrouped;
    return ok;
}

static uint32_t mean_of(uint32_t a, uint32_t b, double share)
{
    return (uint32_t)((double)a * (1 - share) + (double)b * share + 0.5);
}

/* A merged row has the start of its first step, and their mean length and counts. */
static void merge_step(tt_step *to, const tt_step *from)
{
    double share = (double)tt_steps_in(from) / (double)(tt_steps_in(to) + tt_steps_in(from));
    double length = (double)(to->end - to->start) * (1 - share) + (double)(from->end - from->start) * share;
    to->end = to->start + (int64_t)(length + 0.5);
    to->ops = mean_of(to->ops, from->ops, share);
    to->kernels = mean_of(to->kernels, from->kernels, share);
    to->device_events = mean_of(to->device_events, from->device_events, share);
    to->reach = (uint32_t)(tt_last_number(from) - to->number);
    to->more += 1 + from->more;
}

static bool can_follow(const tt_step *first, const tt_step *next)
{
    return next->number > tt_last_number(first) &&
           (uint64_t)tt_last_number(next) - (uint64_t)first->number < UINT32_MAX / 2;
}

typedef struct {
    uint32_t at, rows; /* Its latest merged step, and how many went into that. */
} open_row;

bool tt_range_coarsen(tt_range *r, unsigned factor)
{
    tt_range to = {0};
    tt_map by_device = {0};
    TT_VEC(open_row) open = {0};
    size_t unusual = 0;
    for (const tt_range_step *row = r->steps.at; row < TT_END(r->steps); row++)
        unusual += row->is_unusual;
    bool ok = TT_EXTEND(open, r->groups.len), spares_unusual = 2 * unusual < r->steps.len;
    for (uint32_t i = 0; ok && i < r->texts.items.len; i++)
        ok = copy_text(&to, r, i) != TT_NONE;
    for (size_t i = 0, memory = 0; ok && i < r->steps.len; i++) {
        const tt_range_step *row = &r->steps.at[i];
        open_row *o = &open.at[row->group];
        bool is_spared = row->is_unusual && spares_unusual;
        bool merges = !is_spared && o->rows && o->rows < factor && can_follow(&to.steps.at[o->at].step, &row->step);
        *o = merges ? (open_row){o->at, o->rows + 1} : (open_row){(uint32_t)to.steps.len, !is_spared};
        ok = add_memory(&to, o->at, r, i, &memory, &by_device) && (merges || TT_PUSH(to.steps, *row));
        if (ok && merges) {
            merge_step(&to.steps.at[o->at].step, &row->step);
            to.steps.at[o->at].is_unusual = false;
        }
    }
    if (ok) {
        tt_range coarse = to;
        to.steps = r->steps;
        to.memory = r->memory;
        r->steps = coarse.steps;
        r->memory = coarse.memory;
    }
    if (ok && r->memory.len)
        qsort(r->memory.at, r->memory.len, sizeof *r->memory.at, by_step);
    tt_range_free(&to);
    tt_map_free(&by_device);
    free(open.at);
    return ok;
}
