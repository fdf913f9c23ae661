/* The table of torch.cuda.memory_stats. */
#include "analysis/memory/answer.h"
#include "util/words.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("device"), TT_TEXT_COLUMN("stat"),     TT_TEXT_COLUMN("pool"), TT_INT_COLUMN("current"),
    TT_INT_COLUMN("peak"),    TT_INT_COLUMN("allocated"), TT_INT_COLUMN("freed"), TT_TEXT_COLUMN("sess"),
};

typedef struct {
    uint32_t account;
    uint8_t quantity, pool;
} row;

static tt_status begin(tt_memory_answer *a, tt_error *err)
{
    (void)err;
    a->width -= !a->opts.per_sess;
    /* A column has both counts and sizes, so for people its cells are spelled here. */
    for (size_t i = 0; a->query.display.short_names && i < TT_MEASURES; i++)
        a->columns[3 + i] = (tt_column){columns[3 + i].name, TT_TYPE_TEXT, TT_HINT_FIGURES};
    return TT_OK;
}

static int in_order(const void *a, const void *b, void *accounts)
{
    const row *x = a, *y = b;
    return x->account != y->account ? tt_account_order(accounts, x->account, y->account)
                                    : TT_ORDER(x->quantity * TT_POOLS + x->pool, y->quantity * TT_POOLS + y->pool);
}

static void finish(tt_memory_answer *a, tt_notes *notes)
{
    tt_accounts *accounts = &a->replay.accounts;
    tt_accounts_close(accounts, a->now);
    bool hides = false;
    for (uint32_t i = 0; i < accounts->all.len; i++) {
        const tt_account *account = &accounts->all.at[i];
        bool is_used = account->gauges[TT_Q_ALLOCATED_BYTES][TT_POOL_ALL].measure[TT_M_PEAK] ||
                       account->gauges[TT_Q_RESERVED_BYTES][TT_POOL_ALL].measure[TT_M_PEAK];
        for (unsigned n = 0; account->is_wanted && is_used && n < TT_QUANTITIES * TT_POOLS; n++) {
            row r = {i, (uint8_t)(n / TT_POOLS), n % TT_POOLS};
            if (a->query.display.short_names &&
                !tt_account_knows(account, (tt_statistic){r.quantity, r.pool, TT_M_FREED}))
                hides = true;
            else
                tt_memory_add_row(a, &r, sizeof r);
        }
    }
    if (a->rows.len)
        qsort_r(a->rows.at, a->rows.len / sizeof(row), sizeof(row), in_order, accounts);
    if (hides)
        tt_note(notes, TT_NOTE_LEFT_OUT,
                "rows that the source cannot give, such as a CPU's segments and pools, are left out");
    if (a->replay.resets)
        tt_note(notes, TT_NOTE_REMARK, "peaks and totals count from the last call of tracetool.reset()");
}

static void put(tt_memory_answer *a, tt_table *table, const void *given)
{
    const row *r = given;
    const tt_account *account = tt_memory_account(a, r->account);
    tt_put_device_of(table, a, r->account);
    tt_put_text(table, tt_cstr(tt_quantity_names[r->quantity]));
    tt_put_text(table, tt_cstr(tt_pool_names[r->pool]));
    for (unsigned measure = 0; measure < TT_MEASURES; measure++) {
        bool knows = tt_account_knows(account, (tt_statistic){r->quantity, r->pool, (uint8_t)measure});
        int64_t value = account->gauges[tt_kept_quantity(&a->replay.accounts, r->quantity)][r->pool].measure[measure];
        tt_amount_text words = tt_size_words(value);
        if (r->quantity < TT_Q_ALLOCATED_BYTES)
            *tt_format_int(words.text, value) = '\0';
        if (a->query.display.short_names)
            tt_put_text(table, tt_cstr(knows ? words.text : ""));
        else
            tt_put_int_if(table, knows, value);
    }
    if (a->opts.per_sess)
        tt_put_sess_of(table, a, r->account);
}

const tt_memory_view tt_stats_view = {
    .has_few_rows = true,
    .columns = columns,
    .width = TT_COUNT(columns),
    .row_size = sizeof(row),
    .adds_sessions = true,
    .begin = begin,
    .finish = finish,
    .put = put,
    .things = "memory in use",
};
