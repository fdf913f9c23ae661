/* How totals grow coarser: ranges are joined, and at last their steps are merged. */
#include "retention/totals/range.h"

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
    return (double)tt_time_in(step);
}

static double share_of(const tt_step *part, const tt_step *rest)
{
    return (double)tt_steps_in(part) / (double)(tt_steps_in(part) + tt_steps_in(rest));
}

/* The parts of one step add up, and merged steps have their mean. */
static void add_amount(double *to, double amount, const tt_step *so_far, const tt_step *next)
{
    *to += so_far->number == next->number ? amount : (amount - *to) * share_of(next, so_far);
}

/* Gives step `at` the figures of step `index` of `from`, which starts at `*next`. Call it before the steps themselves
 * are added up. `by_name` has the rows that may be added to. */
static bool add_figures(tt_range *to, uint32_t at, const tt_range *from, size_t index, size_t *next, tt_map *by_name)
{
    for (; *next < from->figures.len && from->figures.at[*next].step == index; ++*next) {
        tt_step_figures row = from->figures.at[*next];
        row.step = at;
        row.name = copy_text(to, from, row.name);
        if (row.name == TT_NONE)
            return false;
        uint32_t known = by_name ? tt_map_get(by_name, at, 2 * row.name + row.is_amount) : TT_NONE;
        if (known == TT_NONE) {
            tt_step_figures first = row;
            if (at < to->steps.len)
                memcpy(first.levels, tt_unused_levels, sizeof first.levels);
            known = (uint32_t)to->figures.len;
            if ((by_name && !tt_map_put(by_name, at, 2 * row.name + row.is_amount, known)) ||
                !TT_PUSH(to->figures, first))
                return false;
        }
        if (at < to->steps.len && row.is_amount)
            add_amount(&to->figures.at[known].amount, row.amount, &to->steps.at[at].step, &from->steps.at[index].step);
        else if (at < to->steps.len)
            tt_add_levels(to->figures.at[known].levels, row.levels, length_of(&to->steps.at[at].step),
                          length_of(&from->steps.at[index].step));
    }
    return true;
}

/* Parts of a step have a group to themselves. */
static bool add_steps(tt_range *to, const tt_range *from, const indexes *groups, tt_map *parts, tt_map *by_name)
{
    for (uint32_t i = 0; i < to->steps.len; i++)
        if (to->groups.at[to->steps.at[i].group].role == TT_GROUP_PART &&
            !tt_map_put(parts, to->steps.at[i].group, 0, i))
            return false;
    for (uint32_t i = 0; parts->len && i < to->figures.len; i++) {
        const tt_step_figures *row = &to->figures.at[i];
        if (tt_map_get(parts, to->steps.at[row->step].group, 0) == row->step &&
            !tt_map_put(by_name, row->step, 2 * row->name + row->is_amount, i))
            return false;
    }
    bool has_joined = false;
    for (size_t i = 0, figures = 0; i < from->steps.len; i++) {
        tt_range_step row = from->steps.at[i];
        uint32_t *kind = &row.step.content.given_kind;
        if (*kind && !(*kind = copy_text(to, from, *kind - 1) + 1))
            return false;
        uint32_t at = tt_map_get(parts, row.group = groups->at[row.group], 0);
        if (!add_figures(to, at == TT_NONE ? (uint32_t)to->steps.len : at, from, i, &figures,
                         at == TT_NONE ? NULL : by_name) ||
            (at == TT_NONE && !TT_PUSH(to->steps, row)))
            return false;
        if (at != TT_NONE) {
            tt_add_part(&to->steps.at[at].step, &row.step);
            to->steps.at[at].is_unusual |= row.is_unusual;
            has_joined = true;
        }
    }
    return !has_joined || tt_range_sort_figures(to);
}

static bool append(tt_range *to, const tt_range *from, bool loosely)
{
    indexes groups = {0};
    tt_map parts = {0}, by_name = {0};
    bool ok = TT_EXTEND(groups, from->groups.len + 1) && groups.at;
    for (const tt_range_step *row = from->steps.at; ok && loosely && row < TT_END(from->steps); row++)
        groups.at[row->group] = row->step.started && row->step.ended && !row->is_unusual;
    for (size_t i = 0; ok && i < from->groups.len; i++) {
        tt_group group = from->groups.at[i];
        if (groups.at[i] && group.role == TT_GROUP_PART)
            group = (tt_group){group.track, TT_GROUP_STEPS, 0, group.signature & ~(uint64_t)UINT32_MAX};
        ok = (groups.at[i] = tt_range_group(to, group)) != TT_NONE;
    }
    ok = ok && add_cells(to, from, &groups) && add_steps(to, from, &groups, &parts, &by_name);
    to->from = to->kinds ? TT_MIN(to->from, from->from) : from->from;
    to->to = to->kinds ? TT_MAX(to->to, from->to) : from->to;
    to->kinds |= from->kinds;
    to->missed += from->missed;
    free(groups.at);
    tt_map_free(&parts);
    tt_map_free(&by_name);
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
    double share = share_of(from, to);
    double length = (double)(to->end - to->start) * (1 - share) + (double)(from->end - from->start) * share;
    to->end = to->start + (int64_t)(length + 0.5);
    to->overhang = to->late_start = 0; /* Over several steps, the host cannot run ahead by much. */
    to->ops = mean_of(to->ops, from->ops, share);
    to->kernels = mean_of(to->kernels, from->kernels, share);
    to->device_events = mean_of(to->device_events, from->device_events, share);
    to->fetching += (int64_t)((double)(from->fetching - to->fetching) * share);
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
    tt_map by_name = {0};
    TT_VEC(open_row) open = {0};
    size_t unusual = 0;
    for (const tt_range_step *row = r->steps.at; row < TT_END(r->steps); row++)
        unusual += row->is_unusual;
    bool ok = TT_EXTEND(open, r->groups.len + 1) && open.at, spares_unusual = 2 * unusual < r->steps.len;
    for (uint32_t i = 0; ok && i < r->texts.items.len; i++)
        ok = copy_text(&to, r, i) != TT_NONE;
    for (size_t i = 0, figures = 0; ok && i < r->steps.len; i++) {
        const tt_range_step *row = &r->steps.at[i];
        open_row *o = &open.at[row->group];
        bool is_spared = row->is_unusual && spares_unusual;
        bool merges = !is_spared && o->rows && o->rows < factor && to.steps.len &&
                      can_follow(&to.steps.at[o->at].step, &row->step);
        *o = merges ? (open_row){o->at, o->rows + 1} : (open_row){(uint32_t)to.steps.len, !is_spared};
        ok = add_figures(&to, o->at, r, i, &figures, &by_name) && (merges || TT_PUSH(to.steps, *row));
        if (ok && merges) {
            merge_step(&to.steps.at[o->at].step, &row->step);
            to.steps.at[o->at].is_unusual = false;
        }
    }
    if (ok) {
        tt_range coarse = to;
        to.steps = r->steps;
        to.figures = r->figures;
        r->steps = coarse.steps;
        r->figures = coarse.figures;
    }
    ok = ok && tt_range_sort_figures(r);
    tt_range_free(&to);
    tt_map_free(&by_name);
    free(open.at);
    return ok;
}
