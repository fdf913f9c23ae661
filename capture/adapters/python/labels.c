#include "adapters/python/labels.h"

#include "base/vec.h"
#include "format/event.h"

enum { MOST_KINDS = 1000 };

tt_name tt_cached_name(tt_memo *memo, size_t most, tt_name (*define)(const char *), const char *text)
{
    uint64_t key = tt_mix_text(0, text, strlen(text));
    uint32_t known = tt_memo_get(memo, key);
    return (tt_name){known || tt_memo_count(memo) >= most ? known : tt_memo_put(memo, key, define(text).id)};
}

tt_name tt_label_kind(const char *text)
{
    static tt_memo kinds;
    if (!text || !*text)
        return (tt_name){0};
    tt_name kind = tt_cached_name(&kinds, MOST_KINDS, tt_define_step_kind, text);
    return kind.id ? kind : tt_define_step_kind("(other)");
}

tt_name tt_label_amount(const char *text)
{
    static tt_memo amounts;
    tt_name amount = tt_cached_name(&amounts, TT_MOST_LABEL_AMOUNTS, tt_define_step_amount, text);
    if (!amount.id)
        tt_notice("amounts", "tracetool.step() has had 31 different amounts; new ones are not recorded");
    return amount;
}

void tt_label_add_amount(tt_step_label *label, tt_name name, double value)
{
    size_t at = 0;
    while (at < label->count && label->amounts[at].name.id != name.id)
        at++;
    if (!name.id || at == TT_MOST_LABEL_AMOUNTS)
        return;
    label->amounts[at].name = name;
    label->amounts[at].value = at < label->count ? label->amounts[at].value + value : value;
    if (at == label->count)
        label->count++;
}

void tt_label_add(tt_step_label *label, const tt_step_label *more)
{
    label->has_number = more->has_number;
    label->number = more->number;
    if (more->kind.id)
        label->kind = more->kind;
    for (size_t i = 0; i < more->count; i++)
        tt_label_add_amount(label, more->amounts[i].name, more->amounts[i].value);
}

void tt_label_emit(const tt_step_label *label, int64_t step)
{
    static tt_name given_step;
    if (label->kind.id)
        tt_step_kind(label->kind);
    for (size_t i = 0; i < label->count; i++)
        tt_step_amount(label->amounts[i].name, label->amounts[i].value);
    if (!label->has_number || label->number == step)
        return;
    if (!given_step.id)
        given_step = tt_define_step_amount(TT_GIVEN_STEP);
    tt_step_amount(given_step, (double)label->number);
}
