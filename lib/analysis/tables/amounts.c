#include "analysis/tables/amounts.h"

#include "torch/serving.h"

static int by_name(const void *a, const void *b)
{
    return strcmp(((const tt_listed_amount *)a)->name, ((const tt_listed_amount *)b)->name);
}

void tt_list_amounts(tt_query *q, tt_amount_list *out)
{
    static const tt_step_amounts none;
    *out = (tt_amount_list){{{"tokens", &none, true}}, 1};
    for (const tt_step_amounts *amount = q->steps.amounts.at; amount < TT_END(q->steps.amounts); amount++) {
        const char *name = amount->name == TT_TOKENS_STRING ? "tokens" : tt_trace_string(q->trace, amount->name).at;
        out->at[strcmp(name, "tokens") == 0 ? 0 : out->len++] =
            (tt_listed_amount){*name ? name : "amount", amount, strcmp(name, TT_GIVEN_STEP) != 0};
    }
    qsort(out->at + 1, out->len - 1, sizeof *out->at, by_name);
    if (q->steps.has_more_amounts)
        tt_note(&q->notes, TT_NOTE_LEFT_OUT,
                "the steps have over %d amounts, and the later ones are left out; 'events' has them all",
                TT_MOST_AMOUNTS);
}
