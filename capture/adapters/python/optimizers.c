#include "adapters/python/optimizers.h"

/* Those of the last two iterations. So one that steps only now and then is not waited for. */
enum { RELIABLE = 3 };

static bool is_expected(const tt_optimizer *optimizer)
{
    return (optimizer->history & RELIABLE) == RELIABLE;
}

static tt_optimizer *find(const tt_optimizers *o, uint64_t id)
{
    uint32_t at = tt_map_get(&o->by_id, id, 0);
    return at == TT_NONE ? NULL : &o->all.at[at];
}

void tt_optimizers_add(tt_optimizers *o, uint64_t id, bool is_new, const uint64_t *parameters, size_t count)
{
    if (!find(o, id) && TT_RESERVE(o->all, o->all.len + 1) && tt_map_put(&o->by_id, id, 0, (uint32_t)o->all.len)) {
        /* A new one in the middle of a run most likely takes over from the old. */
        for (tt_optimizer *old = o->all.at; old < TT_END(o->all) && o->all.at[o->all.len - 1].tried; old++)
            old->history = 0;
        o->all.at[o->all.len++] = (tt_optimizer){.id = id, .serial = ++o->serials, .in_use = is_new};
    }
    const tt_optimizer *one = find(o, id);
    for (size_t i = 0; one && !one->tried && i < count; i++) {
        uint32_t owner = tt_map_get(&o->unread, parameters[i], 0);
        tt_map_put(&o->unread, parameters[i], 0, owner == TT_NONE || owner == one->serial ? one->serial : 0);
    }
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

void tt_optimizers_clear(tt_optimizers *o)
{
    free(o->all.at);
    tt_map_free(&o->by_id);
    tt_map_free(&o->unread);
    *o = (tt_optimizers){0};
}

void tt_optimizers_read(tt_optimizers *o, uint64_t tensor)
{
    uint32_t owner = tt_map_take(&o->unread, tensor, 0);
    for (tt_optimizer *one = o->all.at; owner != TT_NONE && one < TT_END(o->all); one++) {
        one->in_use |= one->serial == owner || (!owner && !one->tried);
        if (one->serial == owner && !one->tried)
            one->history = RELIABLE;
    }
}

void tt_optimizers_stepped(tt_optimizers *o, uint64_t id, bool is_outermost)
{
    tt_optimizer *one = find(o, id);
    /* With no way to tell them apart, each one's step is an iteration. */
    o->repeated |= is_outermost && (!one || one->stepped);
    if (is_outermost)
        o->latest = id;
    if (one) {
        one->stepped = one->in_use = true;
        if (!one->tried)
            one->history = RELIABLE;
    }
}

bool tt_optimizers_in_use(const tt_optimizers *o)
{
    for (const tt_optimizer *one = o->all.at; one < TT_END(o->all); one++)
        if (one->in_use)
            return true;
    return false;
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
    /* Those before the last have had their turn. */
    if (o->repeated || (o->latest && o->latest == o->closer))
        return true;
    for (const tt_optimizer *one = o->all.at; one < TT_END(o->all); one++)
        if (is_expected(one) && !one->stepped)
            return false;
    return true;
}

void tt_optimizers_end_step(tt_optimizers *o, bool excused)
{
    for (tt_optimizer *one = o->all.at; one < TT_END(o->all); one++) {
        if (one->stepped || !excused || o->repeated)
            one->history = one->history << 1 | one->stepped;
        one->stepped = false;
        one->tried = true;
    }
    tt_map_free(&o->unread);
    o->closer = excused ? 0 : o->latest;
    o->latest = 0;
    o->repeated = false;
}
