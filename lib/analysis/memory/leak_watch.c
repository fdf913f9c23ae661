#include "analysis/memory/leak_watch.h"

#include "util/arrays.h"

enum { LEAST_STRETCH = 16 };
enum { NOT_MET, ON_HOST, IN_HEAP, ON_DEVICE };

tt_status tt_leak_watch_begin(tt_memory_answer *a, tt_error *err)
{
    tt_leak_watch *l = a->state;
    const tt_query *q = &a->query;
    TT_NEED(l->sessions = calloc(q->steps.sessions.len + 1, sizeof *l->sessions), err);
    l->session_count = q->steps.sessions.len;
    for (size_t i = 0; i < l->session_count; i++)
        l->sessions[i].has_steps =
            q->cuts.len || q->trace->sources.at[q->steps.sessions.at[i].process]->kinds & TT_KIND_BIT(TT_EV_ITER_START);
    return TT_OK;
}

static tt_leak_session *session_of(const tt_memory_answer *a, uint32_t account)
{
    return &((tt_leak_watch *)a->state)->sessions[tt_memory_account(a, account)->session];
}

static tt_leak_source *source_of(tt_memory_answer *a, uint32_t owner)
{
    tt_leak_watch *l = a->state;
    if (TT_LIKELY(owner < l->shares.len && l->shares.at[owner].source))
        return &l->sources.at[l->shares.at[owner].source - 1];
    tt_owner_key key = a->owners.all.at[owner].key;
    tt_location place = tt_location_at(&a->owners.places, key.place);
    uint64_t name = place.line ? (uint64_t)place.line << 32 | place.file : UINT64_C(1) << 63 | owner;
    uint32_t index = tt_map_get(&l->by_place, name, key.account);
    if (index == TT_NONE) {
        tt_leak_session *s = session_of(a, key.account);
        if (!tt_map_put(&l->by_place, name, key.account, index = (uint32_t)l->sources.len) ||
            !TT_PUSH(l->sources, (tt_leak_source){.account = key.account, .next = s->first, .owner = owner}))
            return NULL;
        s->first = index + 1;
        s->sources++;
    }
    if (!TT_EXTEND(l->shares, (size_t)owner + 1))
        return NULL;
    l->shares.at[owner].source = index + 1;
    return &l->sources.at[index];
}

static bool look_at(tt_sighting *seen, const tt_looks *looks, int64_t bytes, int64_t blocks)
{
    if (!seen->trend && looks->count && bytes != seen->bytes) {
        seen->trend = calloc(1, sizeof *seen->trend);
        if (!seen->trend)
            return false;
        for (uint64_t n = 1; n < looks->count; n++)
            tt_trend_add(seen->trend, seen->bytes, looks->before_last);
    }
    if (seen->trend)
        tt_trend_add(seen->trend, seen->bytes, looks->last);
    seen->earlier_blocks = seen->blocks;
    seen->bytes = bytes;
    seen->blocks = blocks;
    return true;
}

static bool look_at_process(tt_leak_session *s, tt_looks *looks, tt_when now)
{
    if (!s->reading.resident)
        return true;
    if (!looks->resident && !(looks->resident = calloc(1, sizeof *looks->resident)))
        return false;
    s->reading.when = now;
    tt_resident_add(looks->resident, s->reading);
    s->reading.resident = 0;
    s->reading.peak = s->reading.level;
    return true;
}

static void look(tt_memory_answer *a, tt_leak_session *s, tt_series series, tt_when now)
{
    tt_leak_watch *l = a->state;
    tt_looks *looks = &s->looks[series];
    for (uint32_t i = s->first; i && !a->failed; i = l->sources.at[i - 1].next) {
        tt_leak_source *from = &l->sources.at[i - 1];
        a->failed |= !look_at(&from->seen[series], looks, s->has_steps ? from->bytes : from->least, from->blocks);
        from->least = from->bytes;
    }
    a->failed |= !look_at_process(s, looks, now);
    if (!looks->count++)
        looks->first = now;
    looks->before_last = looks->last;
    looks->last = now;
    looks->has_gone_on = false;
    if (!s->all_looks++)
        s->first_born = a->owners.born;
    s->born[1] = s->born[0];
    s->born[0] = a->owners.born;
    s->stretch = 0;
}

/* `sign` is 1 or -1. */
static void count_tensor(tt_memory_answer *a, uint32_t account, int64_t size, int64_t sign)
{
    tt_leak_watch *l = a->state;
    if (TT_UNLIKELY(account >= l->places.len || l->places.at[account] == NOT_MET)) {
        a->failed |= !TT_EXTEND(l->places, (size_t)account + 1);
        if (a->failed)
            return;
        bool is_host =
            tt_str_equal(tt_account_device(&a->replay.accounts, tt_memory_account(a, account)), TT_STR("cpu"));
        l->places.at[account] = is_host ? ON_HOST : ON_DEVICE;
        if (tt_is_heap(a, account))
            l->places.at[account] = IN_HEAP;
    }
    tt_resident_reading *reading = &session_of(a, account)->reading;
    if (l->places.at[account] != IN_HEAP)
        reading->tensor_count += sign;
    if (l->places.at[account] == ON_HOST) {
        reading->level = tt_plus(reading->level, sign * size);
        reading->peak = TT_MAX(reading->peak, reading->level);
    }
}

/* An owner's first change after a look still finds what that look saw. */
static void change_share(tt_memory_answer *a, tt_leak_source *from, uint32_t owner, int64_t bytes)
{
    tt_leak_share *own = &((tt_leak_watch *)a->state)->shares.at[owner];
    uint64_t looks = session_of(a, from->account)->all_looks;
    if (own->looks != looks) {
        if (!own->looks)
            own->first_bytes = own->bytes;
        own->looks = looks;
        int64_t gained = tt_minus(own->bytes, own->first_bytes);
        if (gained > from->most_gained)
            from->gainer = owner;
        from->most_gained = TT_MAX(from->most_gained, gained);
    }
    own->bytes = tt_plus(own->bytes, bytes);
}

void tt_leak_watch_born(tt_memory_answer *a, const tt_origin_of_block *block)
{
    tt_leak_source *from = source_of(a, block->owner);
    a->failed |= !from;
    if (a->failed)
        return;
    from->bytes = tt_plus(from->bytes, block->size);
    from->blocks++;
    count_tensor(a, from->account, block->size, 1);
    change_share(a, from, block->owner, block->size);
    if (a->replay.is_quiet)
        from->least = from->bytes;
    tt_leak_session *s = session_of(a, from->account);
    s->looks[TT_OF_STEPS].has_gone_on = s->looks[TT_OF_EVALUATION].has_gone_on = true;
    bool counts = !s->has_steps && !a->replay.is_quiet && tt_replay_is_inside(&a->replay, a->replay.session);
    if (counts && ++s->stretch >= TT_MAX(s->sources, LEAST_STRETCH))
        look(a, s, TT_OF_STEPS, (tt_when){0, a->owners.event->time});
}

static void find_cause(tt_memory_answer *a, tt_leak_source *from, const tt_origin_of_block *block)
{
    const tt_leak_session *s = session_of(a, from->account);
    if (block->serial > s->born[1] || block->serial <= s->first_born)
        return;
    const tt_node *node = tt_flow_node(&a->owners.flow, block->node);
    bool in_graph = node && !block->is_detached && node->op == block->op && (node->was_made || node->ran_backward);
    int64_t *held = &from->held[!in_graph            ? TT_HELD_BY_PROGRAM
                                : node->ran_backward ? TT_HELD_WITH_GRAPH
                                                     : TT_HELD_BY_GRAPH];
    /* One that is too old for its node to be known says nothing. */
    *held = tt_plus(*held, block->node && !node ? 0 : block->size);
    tt_leak_share *own = &((tt_leak_watch *)a->state)->shares.at[block->owner];
    if ((own->held = tt_plus(own->held, block->size)) > from->most) {
        from->most = own->held;
        from->owner = block->owner;
    }
}

void tt_leak_watch_died(tt_memory_answer *a, const tt_origin_of_block *block)
{
    tt_leak_source *from = source_of(a, block->owner);
    if (!from)
        return;
    from->bytes = tt_minus(from->bytes, block->size);
    from->blocks--;
    count_tensor(a, from->account, block->size, -1);
    change_share(a, from, block->owner, tt_minus(0, block->size));
    from->least = TT_MIN(from->least, from->bytes);
    find_cause(a, from, block);
}

void tt_leak_watch_read(tt_memory_answer *a, const tt_origin_of_block *block)
{
    tt_leak_session *s = session_of(a, a->owners.all.at[block->owner].key.account);
    a->failed |= !tt_carried_see(&s->carried, &a->owners, block);
}

/* A data set that is mapped from a file becomes resident as it is read, and is no leak. */
static void see_counter(tt_leak_session *s, tt_str name, int64_t value)
{
    if (tt_str_equal(name, TT_STR("rss_shared")))
        s->shared = value;
    else if (tt_str_equal(name, TT_STR("rss")))
        s->reading.resident = TT_MIN(TT_MAX(tt_minus(value, s->shared), 0), TT_MOST_BYTES);
}

void tt_leak_watch_see(tt_memory_answer *a, const tt_event *event, const tt_context *context)
{
    tt_leak_session *s = &((tt_leak_watch *)a->state)->sessions[a->replay.session];
    if (event->kind == TT_EV_COUNTER) {
        see_counter(s, tt_site_name(&a->query.trace->names, event->site), event->value[TT_V_INTEGER]);
        return;
    }
    const tt_step *step = tt_query_step(&a->query, context->step);
    if (!step->numbered || tt_is_auxiliary(event))
        return;
    if (!tt_keeps_moment(&a->query, context->step, event->time))
        s->reading.resident = 0;
    else if (step->number < 0)
        look(a, s, TT_OF_EVALUATION, (tt_when){(int64_t)s->looks[TT_OF_EVALUATION].count, event->time});
    else
        look(a, s, TT_OF_STEPS, (tt_when){step->number, event->time});
}

void tt_leak_watch_end(tt_memory_answer *a)
{
    tt_leak_watch *l = a->state;
    for (size_t i = 0; i < a->replay.blocks.all.len && !a->failed; i++)
        if (a->replay.blocks.all.at[i].state == TT_BLOCK_LIVE)
            find_cause(a, source_of(a, a->owners.blocks.at[i].owner), &a->owners.blocks.at[i]);
    for (uint32_t owner = 0; owner < l->shares.len && !a->failed; owner++)
        if (l->shares.at[owner].source)
            change_share(a, source_of(a, owner), owner, 0);
}

void tt_leak_watch_release(void *state)
{
    tt_leak_watch *l = state;
    for (size_t series = 0; series < TT_SERIES; series++) {
        for (size_t i = 0; i < l->sources.len; i++)
            free(l->sources.at[i].seen[series].trend);
        for (size_t i = 0; i < l->session_count; i++)
            free(l->sessions[i].looks[series].resident);
    }
    for (size_t i = 0; i < l->session_count; i++)
        tt_carried_free(&l->sessions[i].carried);
    TT_FREE_EACH(l->sources.at, l->shares.at, l->places.at, l->sessions);
    tt_map_free(&l->by_place);
}
