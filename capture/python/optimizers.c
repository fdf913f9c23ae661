#include "python/optimizers.h"

/* Those of the last two iterations. So one that steps only now and then is never waited for. */
enum { RELIABLE = 3 };

static bool is_expected(const tt_optimizer *optimizer)
{
    return (optimizer->history & RELIABLE) == RELIABLE;
}

void tt_optimizers_add(tt_optimizers *o, uint64_t id, uint64_t weights)
{
    tt_optimizers_remove(o, id);
    /* A new one in the middle of a run most likely takes over from the old. */
    for (tt_optimizer *old = o->all.at; old < TT_END(o->all) && o->all.at[o->all.len - 1].tried; old++)
        old->history = 0;
    if (TT_RESERVE(o->all, o->all.len + 1) && tt_map_put(&o->by_id, id, 0, (uint32_t)o->all.len))
        o->all.at[o->all.len++] = (tt_optimizer){.id = id, .weights = weights, .history = RELIABLE};
}

void tt_optimizers_remove(tt_optimizers *o, uint64_t id)
{
    uint32_t at = tt_map_take(&o->by_id, id, 0);
    if (at == TT_NONE)
        return;
    o->all.at[at] = o->all.at[--o->all.len];
    if (at < o->all.len)
        tt_map_probe(&o->by_id, o->all.at[at].id, 0)->value = at;
}

void tt_optimizers_stepped(tt_optimizers *o, uint64_t id, bool is_outermost)
{
    uint32_t at = tt_map_get(&o->by_id, id, 0);
    if (at == TT_NONE) { /* With no way to tell them apart, each step is an iteration. */
        o->repeated |= is_outermost;
        return;
    }
    tt_optimizer *one = &o->all.at[at];
    o->repeated |= one->stepped && is_outermost;
    one->stepped = true;
    for (tt_optimizer *other = o->all.at; !one->tried && one->weights && other < TT_END(o->all); other++)
        if (other != one && other->weights == one->weights && !other->stepped)
            other->history = 0;
}

size_t tt_optimizers_expected(const tt_optimizers *o)
{
    size_t count = 0;
    for (const tt_optimizer *one = o->all.at; one < TT_END(o->all); one++)
        count += is_expected(one);
    return count;
}

bool tt_optimizers_are_done(const tt_optimizers *o)
{
    bool any_expected = false, any_stepped = false;
    for (const tt_optimizer *one = o->all.at; one < TT_END(o->all) && !o->repeated; one++) {
        if (is_expected(one) && !one->stepped)
            return false;
        any_expected |= is_expected(one);
        any_stepped |= one->stepped;
    }
    return o->repeated || any_expected || any_stepped;
}

void tt_optimizers_end_step(tt_optimizers *o, bool excused)
{
    for (tt_optimizer *one = o->all.at; one < TT_END(o->all); one++) {
        if (one->stepped || !excused || o->repeated)
            one->history = one->history << 1 | one->stepped;
        one->stepped = false;
        one->tried = true;
    }
    o->repeated = false;
}

void tt_optimizers_restart(tt_optimizers *o)
{
    for (tt_optimizer *one = o->all.at; one < TT_END(o->all); one++)
        *one = (tt_optimizer){.id = one->id, .weights = one->weights, .history = RELIABLE};
    o->repeated = false;
}
