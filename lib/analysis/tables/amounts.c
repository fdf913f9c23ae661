#include "analysis/tables/amounts.h"

static int by_name(const void *a, const void *b)
{
    return strcmp(((const tt_listed_amount *)a)->name, ((const tt_listed_amount *)b)->name);
}

static void list_own(const tt_query *q, tt_amount_list *out)
{
    const tt_step_amounts *tokens = tt_find_amount(&q->steps, TT_OWN_AMOUNT(TT_AMOUNT_SERVED_TOKENS));
    if (!tokens)
        tokens = tt_find_amount(&q->steps, TT_OWN_AMOUNT(TT_AMOUNT_TOKENS));
    if (tokens && !out->at[0].amount->given.len)
        out->at[0].amount = tokens;
    const tt_step_amounts *samples = tt_find_amount(&q->steps, TT_OWN_AMOUNT(TT_AMOUNT_SAMPLES));
    for (size_t i = 0; i < out->len; i++)
        if (strcmp(out->at[i].name, "samples") == 0)
            samples = NULL;
    if (samples)
        out->at[out->len++] = (tt_listed_amount){"samples", samples, true, TT_HINT_NONE};
    for (int usage = 0; usage < TT_USAGES; usage++) {
        const tt_step_amounts *amount = tt_find_amount(&q->steps, TT_OWN_AMOUNT(TT_AMOUNT_USAGE + usage));
        tt_hint hint = usage <= TT_USAGE_RUN_QUEUE ? TT_HINT_DURATION : TT_HINT_REDUNDANT;
        if (amount)
            out->at[out->len++] = (tt_listed_amount){tt_usage_name(usage), amount, false, hint};
    }
}

void tt_list_amounts(tt_query *q, tt_amount_list *out)
{
    static const tt_step_amounts none;
    *out = (tt_amount_list){{{"tokens", &none, true, TT_HINT_NONE}}, 1};
    for (const tt_step_amounts *amount = q->steps.amounts.at; amount < TT_END(q->steps.amounts); amount++) {
        if (tt_is_own_amount(amount->name))
            continue;
        const char *name = tt_trace_string(q->trace, amount->name).at;
        out->at[strcmp(name, "tokens") == 0 ? 0 : out->len++] =
            (tt_listed_amount){*name ? name : "amount", amount, strcmp(name, TT_GIVEN_STEP) != 0, TT_HINT_NONE};
    }
    qsort(out->at + 1, out->len - 1, sizeof *out->at, by_name);
    list_own(q, out);
    if (q->steps.has_more_amounts)
        tt_note(&q->notes, TT_NOTE_LEFT_OUT,
                "the steps have over %d amounts, and the later ones are left out; 'events' has them all",
                TT_MOST_AMOUNTS);
}
