#include "analysis/time/charges.h"

#include "analysis/tables/brief.h"
#include "torch/names.h"
#include "util/arrays.h"

static tt_str what_of(tt_charger *c, tt_stretch stretch)
{
    tt_str name = tt_trace_string(c->account->parts.query->trace, stretch.what);
    if (stretch.naming == TT_BY_KERNEL) {
        c->brief.len = 0;
        tt_add_brief_name(&c->brief, name);
        return tt_buf_view(&c->brief);
    }
    /* A graph is named by a hash, and a loader's range by a class of PyTorch's own. */
    if (tt_str_starts(name, TT_STR(TT_COMPILED_GRAPH)))
        return TT_STR("CompiledFxGraph");
    if (tt_str_starts(name, TT_STR(TT_LOADER_FETCH)))
        return tt_str_has(name, "MultiProcessing") ? TT_STR(TT_WAIT_FOR_WORKERS) : TT_STR("DataLoader");
    tt_cause_of_range(&name);
    return tt_short_op_name(name);
}

static tt_str name_of(tt_charger *c, tt_stretch stretch, uint32_t sample)
{
    tt_part part = {stretch.cause, stretch.in_op, .what = what_of(c, stretch)};
    const tt_names *names = &c->account->parts.query->trace->names;
    if (sample) {
        tt_place_part(&part, names, sample, &c->place);
    } else if (stretch.naming == TT_BY_NEIGHBOURS) {
        tt_str before =
            stretch.before ? tt_short_op_name(tt_names_string(names, stretch.before)) : TT_STR("the step's start");
        tt_str after =
            stretch.after ? tt_short_op_name(tt_names_string(names, stretch.after)) : TT_STR("the step's end");
        c->brief.len = 0;
        tt_buf_printf(&c->brief, "from %s to %s", before.at, after.at);
        part.what = tt_buf_view(&c->brief);
    }
    c->name.len = 0;
    tt_add_part_name(&c->name, part);
    return tt_buf_view(&c->name);
}

static uint32_t unsampled_key(tt_charger *c, tt_stretch stretch)
{
    _Static_assert(sizeof stretch == 16, "it has no padding, so its bytes tell it from any other");
    uint32_t at = tt_intern(&c->stretches, (tt_str){(const char *)&stretch, sizeof stretch});
    if (at != c->unsampled.len)
        return at == TT_NONE ? TT_NONE : c->unsampled.at[at];
    uint32_t key = tt_profile_new_key(&c->account->parts, name_of(c, stretch, 0));
    return key != TT_NONE && TT_PUSH(c->unsampled, key) ? key : TT_NONE;
}

uint32_t tt_charge_key(tt_charger *c, tt_stretch stretch, uint32_t sample)
{
    if (stretch.wants_line && !sample && !stretch.in_op)
        return unsampled_key(c, stretch);
    if (stretch.wants_line && !sample) {
        uint32_t key = tt_map_get(&c->unsampled_ops, stretch.what, stretch.cause);
        if (TT_LIKELY(key != TT_NONE))
            return key;
        key = unsampled_key(c, stretch);
        return key != TT_NONE && tt_map_put(&c->unsampled_ops, stretch.what, stretch.cause, key) ? key : TT_NONE;
    }
    uint64_t id = (uint64_t)stretch.what << 32 | sample;
    uint32_t space = 2u * stretch.cause + stretch.in_op, key = tt_map_get(&c->keys, id, space);
    if (TT_LIKELY(key != TT_NONE))
        return key;
    key = tt_profile_key_of(&c->account->parts, name_of(c, stretch, sample));
    return key != TT_NONE && tt_map_put(&c->keys, id, space, key) ? key : TT_NONE;
}

bool tt_vote_for_line(tt_charger *c, tt_stretch stretch, uint32_t key)
{
    uint32_t unsampled = unsampled_key(c, stretch);
    uint32_t at = unsampled == TT_NONE
                      ? TT_NONE
                      : TT_FIND_OR_PUSH(c->vote_at, unsampled, key, c->votes, (tt_line_vote){unsampled, key, 0});
    if (at != TT_NONE)
        c->votes.at[at].count++;
    return at != TT_NONE;
}

uint32_t tt_key_under(tt_charger *c, uint32_t key, tt_cause cause)
{
    tt_part part = tt_part_named(tt_profile_name(&c->account->parts, key));
    part.cause = cause;
    c->name.len = 0;
    tt_add_part_name(&c->name, part);
    return tt_profile_key_of(&c->account->parts, tt_buf_view(&c->name));
}

bool tt_enter_charge(tt_charger *c, tt_charge charge)
{
    tt_time_account *a = c->account;
    uint32_t at = tt_profile_row_in(&a->parts, charge.key, charge.step);
    if (at == TT_NONE)
        return false;
    a->parts.rows.at[at].self += charge.time;
    a->parts.rows.at[at].gpu += charge.on_device ? charge.time : 0;
    if (TT_UNLIKELY(a->watcher.see) &&
        !a->watcher.see(a->watcher.context, charge.step, tt_part_of_row(&a->parts, &a->parts.rows.at[at]), charge.start,
                        charge.time))
        return false;
    if (!a->keeps_steps)
        return true;
    if (!TT_EXTEND(a->by_step, (size_t)charge.step + 1))
        return false;
    tt_step_causes *step = &a->by_step.at[charge.step];
    step->time[tt_cause_of_part(tt_profile_name(&a->parts, charge.key))] += charge.time;
    return true;
}

static int by_unsampled(const void *a, const void *b)
{
    const tt_line_vote *x = a, *y = b;
    return x->unsampled != y->unsampled ? TT_ORDER(x->unsampled, y->unsampled) : TT_ORDER(x->sampled, y->sampled);
}

static bool move_time(tt_time_profile *p, size_t from, uint32_t key, int64_t time)
{
    uint32_t to = tt_profile_find_row(p, key, p->rows.at[from].bucket);
    if (to == TT_NONE)
        return false;
    int64_t on_device = TT_MIN(p->rows.at[from].gpu, time);
    p->rows.at[to].self += time;
    p->rows.at[to].gpu += on_device;
    p->rows.at[from].self -= time;
    p->rows.at[from].gpu -= on_device;
    return true;
}

static bool share_out(tt_charger *c, size_t row)
{
    tt_time_profile *p = &c->account->parts;
    uint32_t key = p->rows.at[row].key;
    size_t first = TT_COUNT_LEADING(c->votes.len, i, c->votes.at[i].unsampled < key), end = first;
    uint64_t votes = 0;
    for (; end < c->votes.len && c->votes.at[end].unsampled == key; end++)
        votes += c->votes.at[end].count;
    for (size_t i = first; i < end; votes -= c->votes.at[i++].count)
        if (!move_time(p, row, c->votes.at[i].sampled,
                       (int64_t)((__int128_t)p->rows.at[row].self * c->votes.at[i].count / votes)))
            return false;
    if (first < end)
        return true;
    c->name.len = 0;
    tt_buf_str(&c->name, tt_profile_name(p, key));
    uint32_t lineless = tt_profile_key_of(p, tt_buf_view(&c->name));
    return lineless != TT_NONE && move_time(p, row, lineless, p->rows.at[row].self);
}

bool tt_charger_finish(tt_charger *c)
{
    tt_time_profile *p = &c->account->parts;
    TT_SORT(c->votes, by_unsampled);
    for (size_t row = 0, rows = p->rows.len; row < rows; row++) {
        uint32_t key = p->rows.at[row].key;
        size_t at = TT_COUNT_LEADING(c->unsampled.len, i, c->unsampled.at[i] < key);
        if (at < c->unsampled.len && c->unsampled.at[at] == key && !share_out(c, row))
            return false;
    }
    return !c->name.failed && !c->place.failed && !c->brief.failed;
}

void tt_charger_free(tt_charger *c)
{
    tt_interner_free(&c->stretches);
    tt_map_free(&c->keys);
    tt_map_free(&c->unsampled_ops);
    tt_map_free(&c->vote_at);
    TT_FREE_EACH(c->unsampled.at, c->votes.at, c->name.at, c->place.at, c->brief.at);
}
