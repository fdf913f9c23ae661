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

void tt_numbering_adopt(tt_numbering *n, const tt_step_label *label)
{
    n->is_given |= label->has_number;
    n->is_manual = true;
    n->kind = label->kind;
}

/* Numbers go up. A step of another kind that has no number to go on with, as in an evaluation, goes down from -1, and
 * so does not take those that the training is about to give. */
int64_t tt_numbering_next(tt_numbering *n, const tt_step_label *label)
{
    bool has_number = label && label->has_number, is_first = !n->has_begun;
    bool is_free = has_number && (is_first || label->number > n->highest);
    n->is_given |= has_number;
    n->has_begun = true;
    bool goes_on = !n->is_given || !label || (n->is_manual && label->kind.id == n->kind.id);
    if (!is_free && !is_first && (!goes_on || n->highest == INT64_MAX)) {
        n->lowest = (int64_t)((uint64_t)n->lowest - 1);
        return n->lowest;
    }
    if (has_number && !is_free)
        tt_notice("steps",
                  "tracetool.step() was given a number again, so steps go on counting; the column " TT_GIVEN_STEP
                  " of 'tracetool steps' has the program's own");
    if (is_free)
        n->highest = label->number;
    else
        n->highest = is_first ? 0 : n->highest + 1;
    n->lowest = TT_MIN(n->lowest, n->highest);
    n->is_manual = label != NULL;
    n->kind = label ? label->kind : (tt_name){0};
    return n->highest;
}
