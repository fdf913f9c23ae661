/* A view of the replay behind `memory`. A block's kind is known only when it dies, and is then written back into the
 * moments of its life, which takes two additions since moments hold changes. */
#include "views/plot/levels.h"

#include "analysis/memory/answer.h"
#include "util/arrays.h"

/* Thinning keeps four moments a column. Among many devices, each gets a quarter of these. */
enum { MOST_MOMENTS = 8192, COLUMNS = 1536, MANY_DEVICES = 16, MOST_MARKS = 128 };

typedef struct {
    uint32_t series; /* Plus one. */
    size_t layer;
    int64_t allocated, reserved; /* As last given. */
} account_state;

typedef struct {
    tt_levels *levels;
    TT_VEC(account_state) accounts;
    tt_map series_at, layer_at;
    uint32_t marked; /* The session, plus one. */
    uint64_t steps;
} gatherer;

/* Keeps each column's lowest, highest and last moment. Columns are a power of two wide, so later ones hold whole
 * earlier ones. */
static void thin(tt_level_series *s, int64_t columns)
{
    tt_moment *all = s->moments.at;
    int64_t origin = all[0].time, carried[TT_LAYERS] = {0};
    unsigned shift = 0;
    while ((all[s->moments.len - 1].time - origin) >> shift >= columns)
        shift++;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < s->moments.len; first = end) {
        size_t low = first, high = first, reserve = first;
        for (int64_t column = (all[first].time - origin) >> shift;
             end < s->moments.len && (all[end].time - origin) >> shift == column; end++) {
            if (all[end].allocated < all[low].allocated)
                low = end;
            if (all[end].allocated > all[high].allocated)
                high = end;
            if (all[end].reserved > all[reserve].reserved)
                reserve = end;
        }
        for (size_t i = first; i < end; i++) {
            all[high].from = TT_MIN(all[high].from, all[i].from);
            all[high].until = TT_MAX(all[high].until, all[i].until);
        }
        for (size_t i = first; i < end; i++) {
            for (size_t layer = 0; layer < TT_LAYERS; layer++)
                carried[layer] = tt_plus(carried[layer], all[i].change[layer]);
            if (i && i != low && i != high && i != reserve && i + 1 != end)
                continue;
            all[kept] = all[i];
            memcpy(all[kept++].change, carried, sizeof carried);
            memset(carried, 0, sizeof carried);
        }
    }
    s->moments.len = kept;
}

static bool place_account(tt_memory_answer *a, const tt_account *account, account_state *state)
{
    gatherer *g = a->state;
    tt_levels *l = g->levels;
    uint32_t device = tt_intern(&l->names, tt_account_device(&a->replay.accounts, account));
    uint32_t sess = tt_intern(&l->names, tt_account_sess(&a->replay.accounts, account));
    uint32_t apart = a->view->needs_owners ? account->session : 0;
    uint32_t index =
        TT_FIND_OR_PUSH(g->series_at, device, apart, l->series, (tt_level_series){.device = device, .sess = sess});
    if (device == TT_NONE || sess == TT_NONE || index == TT_NONE)
        return false;
    uint32_t layer = tt_map_get(&g->layer_at, sess, 0);
    if (layer == TT_NONE) {
        layer = (uint32_t)TT_MIN(l->session_count, TT_NAMED_SESSIONS);
        l->sessions[layer] = sess;
        l->session_count++;
    }
    *state = (account_state){.series = index + 1, .layer = layer};
    return tt_map_put(&g->layer_at, sess, 0, layer);
}

static void add_moment(tt_memory_answer *a, uint32_t index, int64_t time)
{
    gatherer *g = a->state;
    const tt_account *account = tt_memory_account(a, index);
    if (!account->is_wanted || (a->failed |= !TT_EXTEND(g->accounts, (size_t)index + 1)))
        return;
    account_state *state = &g->accounts.at[index];
    if (!state->series && (a->failed |= !place_account(a, account, state)))
        return;
    tt_level_series *s = &g->levels->series.at[state->series - 1];
    bool knows_reserve = tt_knows_level(account, TT_Q_RESERVED_BYTES);
    int64_t allocated = TT_MAX(tt_account_level(account, TT_Q_ALLOCATED_BYTES), 0);
    int64_t reserved = knows_reserve ? TT_MAX(tt_account_level(account, TT_Q_RESERVED_BYTES), 0) : 0;
    tt_moment *next = &s->next;
    next->from = next->until = next->time = s->count++ ? TT_MAX(time, next->time) : time;
    next->allocated = tt_plus(next->allocated, allocated - state->allocated);
    next->reserved = tt_plus(next->reserved, reserved - state->reserved);
    next->born = a->owners.born;
    next->is_pause = !tt_replay_is_inside(&a->replay, account->session);
    if (!a->view->needs_owners)
        next->change[state->layer] = allocated - state->allocated;
    state->allocated = allocated;
    state->reserved = reserved;
    s->peak = TT_MAX(s->peak, next->allocated);
    unsigned fewer = g->levels->series.len > MANY_DEVICES ? 4 : 1;
    if (s->moments.len >= MOST_MOMENTS / fewer)
        thin(s, COLUMNS / fewer);
    a->failed |= !TT_PUSH(s->moments, *next);
    memset(next->change, 0, sizeof next->change);
}

static void add_mark(tt_memory_answer *a, const tt_event *event, uint32_t step)
{
    gatherer *g = a->state;
    tt_levels *l = g->levels;
    if (!g->marked)
        g->marked = a->replay.session + 1;
    if (g->marked != a->replay.session + 1)
        return;
    if (!g->steps)
        a->failed |= (l->marked = tt_intern(&l->names, tt_query_sess(&a->query, step))) == TT_NONE;
    if (g->steps == MOST_MARKS * l->stride) {
        for (size_t i = 0; i < MOST_MARKS / 2; i++)
            l->marks.at[i] = l->marks.at[2 * i];
        l->marks.len = MOST_MARKS / 2;
        l->stride *= 2;
    }
    if (g->steps++ % l->stride == 0)
        a->failed |= !TT_PUSH(l->marks, (tt_step_mark){event->time, event->step});
}

static void see(tt_memory_answer *a, const tt_event *event, const tt_context *context)
{
    const tt_replay *r = &a->replay;
    if (a->failed)
        return;
    if (event->kind != TT_EV_ITER_START) {
        if (r->account != TT_NONE && tt_replay_is_inside(r, tt_memory_account(a, r->account)->session))
            add_moment(a, r->account, event->time);
    } else if (tt_is_real(event, context) && event->has & TT_HAS_STEP && !tt_is_auxiliary(event) &&
               tt_keeps_moment(&a->query, context->step, event->time)) {
        add_mark(a, event, context->step);
    }
}

static void moved(void *answer, uint32_t session, int64_t time)
{
    tt_memory_answer *a = answer;
    for (uint32_t i = 0; i < a->replay.accounts.all.len; i++)
        if (tt_memory_account(a, i)->session == session)
            add_moment(a, i, time);
}

static void write_back(tt_memory_answer *a, const tt_origin_of_block *block, bool has_died)
{
    gatherer *g = a->state;
    uint32_t account = a->owners.all.at[block->owner].key.account;
    if (account >= g->accounts.len || !g->accounts.at[account].series)
        return;
    tt_level_series *s = &g->levels->series.at[g->accounts.at[account].series - 1];
    size_t low = TT_COUNT_LEADING(s->moments.len, i, s->moments.at[i].born < block->serial);
    if (low == s->moments.len)
        return;
    tt_memory_kind kind = tt_kind_of(&a->owners, block, has_died);
    if (kind == TT_MEMORY_KINDS)
        s->track = block->track;
    s->moments.at[low].change[kind] = tt_plus(s->moments.at[low].change[kind], block->size);
    s->next.change[kind] = tt_minus(s->next.change[kind], block->size);
}

static void died(tt_memory_answer *a, const tt_origin_of_block *block)
{
    write_back(a, block, true);
}

static void settle_kinds(tt_memory_answer *a, tt_notes *notes)
{
    (void)notes;
    tt_levels *l = ((gatherer *)a->state)->levels;
    for (size_t i = 0; i < a->replay.blocks.all.len; i++)
        if (a->replay.blocks.all.at[i].state == TT_BLOCK_LIVE)
            write_back(a, &a->owners.blocks.at[i], false);
    for (tt_level_series *s = l->series.at; s < TT_END(l->series); s++) {
        tt_memory_kind kind = tt_settle_kind(&a->owners, s->track, TT_MEMORY_KINDS);
        for (tt_moment *m = s->moments.at; m < TT_END(s->moments); m++) {
            m->change[kind] = tt_plus(m->change[kind], m->change[TT_MEMORY_KINDS]);
            m->change[TT_MEMORY_KINDS] = 0;
        }
    }
}

static void release(void *state)
{
    gatherer *g = state;
    free(g->accounts.at);
    tt_map_free(&g->series_at);
    tt_map_free(&g->layer_at);
}

tt_status tt_levels_gather(tt_levels *levels, tt_figure *f, tt_error *err)
{
    static const tt_column unused = TT_INT_COLUMN("");
    bool by_kind = f->opts.by == TT_STACK_BY_KIND;
    const tt_memory_view view = {
        .columns = &unused,
        .width = 1,
        .state_size = sizeof(gatherer),
        .kinds = tt_timeline_view.kinds | TT_KIND_BIT(TT_EV_ITER_START),
        .needs_owners = by_kind,
        .see = see,
        .died = died,
        .moved = moved,
        .finish = by_kind ? settle_kinds : NULL,
        .release = release,
    };
    tt_table *table;
    TT_TRY(tt_memory_watch(f->trace, &f->select, &view, &table, err));
    tt_memory_answer *a = table->source.state;
    ((gatherer *)a->state)->levels = levels;
    levels->stride = 1;
    return tt_figure_read(table, (tt_row_watcher){0}, &f->notes, err);
}

void tt_levels_free(tt_levels *levels)
{
    for (size_t i = 0; i < levels->series.len; i++)
        free(levels->series.at[i].moments.at);
    free(levels->series.at);
    free(levels->marks.at);
    tt_interner_free(&levels->names);
}
