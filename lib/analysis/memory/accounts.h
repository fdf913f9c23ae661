/* Statistics for each device, of one session or of all, kept only while the selection has that session's moment. */
#ifndef TT_MEMORY_ACCOUNTS_H
#define TT_MEMORY_ACCOUNTS_H

#include "analysis/memory/statistics.h"
#include "model/analysis.h"

typedef struct {
    int64_t level;                /* At this moment, selected or not. */
    int64_t measure[TT_MEASURES]; /* Over the selection. `current` is set when a session leaves it. */
} tt_gauge;

typedef struct {
    uint32_t session; /* TT_NONE for all. */
    uint32_t device;
    bool is_wanted;
    /* By quantity, a bit for each pool: what its sources cannot give at all, and what they cannot give the level of. */
    uint8_t unknown[TT_QUANTITIES], unknown_level[TT_QUANTITIES];
    tt_gauge gauges[TT_QUANTITIES][TT_POOLS];
} tt_account;

typedef struct {
    bool is_inside;
    uint32_t step;        /* Of its latest event. */
    int64_t since, spent; /* When it last entered the selection, and its time there before that. */
} tt_presence;

typedef struct {
    tt_query *query;
    bool per_sess;
    bool are_plain; /* No allocator rounds a size or delays a free, so the quantities that would repeat are not kept. */
    TT_VEC(tt_account) all;
    tt_map index;
    tt_interner devices;
    tt_presence *sessions;
    /* Unless NULL, called once a session has entered or left the selection. */
    void (*moved)(void *context, uint32_t session, int64_t time);
    void *context;
    int64_t next_edge; /* The next time at which --from or --to changes the selection. */
} tt_accounts;

/* False when memory runs out. Call tt_accounts_free either way. */
bool tt_accounts_init(tt_accounts *accounts, tt_query *query, bool per_sess);
/* Adds it if it is new. TT_NONE when memory runs out. */
uint32_t tt_account_of(tt_accounts *accounts, uint32_t session, uint32_t device, bool is_wanted);

void tt_accounts_pass_edges(tt_accounts *accounts, int64_t time);
void tt_accounts_change_step(tt_accounts *accounts, uint32_t session, uint32_t step, int64_t time);

/* Says which step a session is in, before what happens there. */
static inline void tt_accounts_place(tt_accounts *accounts, uint32_t session, uint32_t step, int64_t time)
{
    if (TT_UNLIKELY(time >= accounts->next_edge))
        tt_accounts_pass_edges(accounts, time);
    if (TT_UNLIKELY(step != accounts->sessions[session].step))
        tt_accounts_change_step(accounts, session, step, time);
}

/* A clock that runs only inside the selection. */
static inline int64_t tt_selected_time(const tt_presence *session, int64_t time)
{
    return tt_plus(session->spent, session->is_inside ? tt_minus(time, session->since) : 0);
}

/* Starts the peaks and totals afresh. */
void tt_accounts_reset(tt_accounts *accounts, uint32_t session);
/* At the end: settles every `current`. */
void tt_accounts_close(tt_accounts *accounts, int64_t time);

static inline bool tt_account_knows(const tt_account *account, tt_statistic which)
{
    unsigned unknown = account->unknown[which.quantity];
    return !((which.measure <= TT_M_PEAK ? unknown | account->unknown_level[which.quantity] : unknown) >> which.pool &
             1);
}

/* The one that is kept in its place. */
static inline tt_quantity tt_kept_quantity(const tt_accounts *accounts, tt_quantity quantity)
{
    bool repeats_bytes = quantity == TT_Q_ACTIVE_BYTES || quantity == TT_Q_REQUESTED_BYTES;
    if (!accounts->are_plain)
        return quantity;
    if (repeats_bytes)
        return TT_Q_ALLOCATED_BYTES;
    return quantity == TT_Q_ACTIVE ? TT_Q_ALLOCATION : quantity;
}

static inline int64_t tt_account_level(const tt_account *account, tt_quantity quantity)
{
    return account->gauges[quantity][TT_POOL_ALL].level;
}

static inline tt_str tt_account_device(const tt_accounts *accounts, const tt_account *account)
{
    return tt_intern_get(&accounts->devices, account->device);
}

static inline tt_str tt_account_sess(const tt_accounts *accounts, const tt_account *account)
{
    const tt_query *q = accounts->query;
    return account->session == TT_NONE ? TT_STR("") : tt_query_sess(q, q->steps.sessions.at[account->session].outside);
}

/* The order of rows: by session, then by device, naturally. */
int tt_account_order(const tt_accounts *accounts, uint32_t first, uint32_t second);
void tt_accounts_free(tt_accounts *accounts);

#endif
