#include "analysis/memory/accounts.h"
#include "util/arrays.h"

/* The selection's edges in time: where it starts, where it takes what is outside any step, and after its end. */
static int64_t edge_after(const tt_query *q, int64_t time)
{
    int64_t edges[] = {q->selection.from, q->outside_from, q->selection.to + (q->selection.to < INT64_MAX)};
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < TT_COUNT(edges); i++)
        next = edges[i] > time ? TT_MIN(next, edges[i]) : next;
    return next;
}

bool tt_accounts_init(tt_accounts *a, tt_query *q, bool per_sess)
{
    int64_t start = q->trace->first_time;
    *a = (tt_accounts){.query = q,
                       .per_sess = per_sess,
                       .sessions = calloc(q->steps.sessions.len + 1, sizeof *a->sessions),
                       .next_edge = edge_after(q, start)};
    for (size_t i = 0; a->sessions && i < q->steps.sessions.len; i++) {
        uint32_t outside = q->steps.sessions.at[i].outside;
        a->sessions[i] = (tt_presence){tt_keeps_moment(q, outside, start), outside, start, 0};
    }
    return a->sessions;
}

uint32_t tt_account_of(tt_accounts *a, uint32_t session, uint32_t device, bool is_wanted)
{
    is_wanted &= a->query->sessions_kept[session];
    session = a->per_sess || !is_wanted ? session : TT_NONE;
    return TT_FIND_OR_PUSH(a->index, (uint64_t)device << 1 | is_wanted, session, a->all,
                           (tt_account){.session = session, .device = device, .is_wanted = is_wanted});
}

/* What was live on entering the selection counts towards its peak, also if nothing happens inside. */
static void take_levels(tt_accounts *a, uint32_t session, bool afresh)
{
    for (tt_account *account = a->all.at; account < TT_END(a->all); account++) {
        if (account->session != session && account->session != TT_NONE)
            continue;
        for (size_t quantity = 0; quantity < TT_QUANTITIES; quantity++)
            for (tt_gauge *g = account->gauges[quantity]; g < account->gauges[quantity] + TT_POOLS; g++) {
                if (afresh)
                    *g = (tt_gauge){.level = g->level};
                g->measure[TT_M_CURRENT] = g->level;
                g->measure[TT_M_PEAK] = TT_MAX(g->measure[TT_M_PEAK], g->level);
            }
    }
}

static void set_inside(tt_accounts *a, uint32_t session, bool is_inside, int64_t time)
{
    tt_presence *presence = &a->sessions[session];
    if (presence->is_inside == is_inside)
        return;
    *presence = (tt_presence){is_inside, presence->step, time, tt_selected_time(presence, time)};
    take_levels(a, session, false);
    if (a->moved)
        a->moved(a->context, session, time);
}

void tt_accounts_change_step(tt_accounts *a, uint32_t session, uint32_t step, int64_t time)
{
    a->sessions[session].step = step;
    set_inside(a, session, tt_keeps_moment(a->query, step, time), time);
}

void tt_accounts_pass_edges(tt_accounts *a, int64_t time)
{
    for (; a->next_edge <= time && a->next_edge < INT64_MAX; a->next_edge = edge_after(a->query, a->next_edge))
        for (uint32_t session = 0; session < a->query->steps.sessions.len; session++)
            tt_accounts_change_step(a, session, a->sessions[session].step, a->next_edge);
}

void tt_accounts_reset(tt_accounts *a, uint32_t session)
{
    take_levels(a, session, true);
}

void tt_accounts_close(tt_accounts *a, int64_t time)
{
    for (uint32_t session = 0; session < a->query->steps.sessions.len; session++)
        set_inside(a, session, false, time);
}

int tt_account_order(const tt_accounts *a, uint32_t first, uint32_t second)
{
    const tt_account *x = &a->all.at[first], *y = &a->all.at[second];
    int order = strverscmp(tt_account_sess(a, x).at, tt_account_sess(a, y).at);
    if (!order)
        order = strverscmp(tt_account_device(a, x).at, tt_account_device(a, y).at);
    return order ? order : TT_ORDER(first, second);
}

void tt_accounts_free(tt_accounts *a)
{
    free(a->all.at);
    free(a->sessions);
    tt_map_free(&a->index);
    tt_interner_free(&a->devices);
}
