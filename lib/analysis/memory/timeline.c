/* The levels after each event that changes one. */
#include "analysis/memory/answer.h"

static const tt_column columns[] = {
    TT_TIME_COLUMN("timestamp"),  TT_TEXT_COLUMN("sess"),      TT_INT_COLUMN("step"),        TT_TEXT_COLUMN("device"),
    TT_BYTES_COLUMN("allocated"), TT_BYTES_COLUMN("reserved"), TT_BYTES_COLUMN("requested"),
};

typedef struct {
    int64_t time, allocated, reserved, requested;
    uint32_t account, step;
} point;

typedef struct {
    point held; /* What was there at the start is one row, not one for each of its blocks. */
    bool holds;
} timeline;

static int64_t level_of(const tt_replay *r, const tt_account *account, tt_quantity quantity)
{
    return tt_knows_level(account, quantity) ? tt_account_level(account, tt_kept_quantity(&r->accounts, quantity)) : -1;
}

static void flush(tt_memory_answer *a)
{
    timeline *t = a->state;
    if (t->holds)
        tt_memory_add_row(a, &t->held, sizeof t->held);
    t->holds = false;
}

static void see(tt_memory_answer *a, const tt_event *event, const tt_context *context)
{
    (void)context;
    timeline *t = a->state;
    const tt_replay *r = &a->replay;
    const tt_account *account = r->account == TT_NONE ? NULL : tt_memory_account(a, r->account);
    if (!account || !account->is_wanted || !tt_replay_is_inside(r, account->session))
        return;
    if (t->holds && (!r->is_quiet || t->held.account != r->account || t->held.time != event->time))
        flush(a);
    t->held = (point){event->time,
                      tt_account_level(account, TT_Q_ALLOCATED_BYTES),
                      level_of(r, account, TT_Q_RESERVED_BYTES),
                      level_of(r, account, TT_Q_REQUESTED_BYTES),
                      r->account,
                      r->accounts.sessions[account->session].step};
    t->holds = true;
    if (!r->is_quiet)
        flush(a);
}

static void finish(tt_memory_answer *a, tt_notes *notes)
{
    (void)notes;
    flush(a);
}

static void put(tt_memory_answer *a, tt_table *table, const void *row)
{
    const point *p = row;
    tt_put_int(table, p->time);
    tt_put_sess_of(table, a, p->account);
    tt_put_step(table, &a->query, p->step);
    tt_put_device_of(table, a, p->account);
    tt_put_int(table, p->allocated);
    tt_put_known(table, p->reserved);
    tt_put_known(table, p->requested);
}

const tt_memory_view tt_timeline_view = {
    .columns = columns,
    .width = TT_COUNT(columns),
    .row_size = sizeof(point),
    .state_size = sizeof(timeline),
    .kinds = TT_KIND_BIT(TT_EV_ALLOC) | TT_KIND_BIT(TT_EV_FREE) | TT_KIND_BIT(TT_EV_SEGMENT_ALLOC) |
             TT_KIND_BIT(TT_EV_SEGMENT_FREE),
    .see = see,
    .finish = finish,
    .put = put,
    .things = "allocations or frees",
};
