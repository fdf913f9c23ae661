#include "log/numbers.h"

#include "util/arrays.h"
#include "util/json.h"

static bool take_integer(tt_str *text, int64_t *value)
{
    const char *space = memchr(text->at, ' ', text->len), *end = text->at + text->len;
    tt_str word = tt_str_between(text->at, space ? space : end);
    *text = tt_str_between(space ? space + 1 : end, end);
    return tt_parse_integer(word, value);
}

bool tt_add_number_run(tt_number_runs *runs, tt_str text)
{
    tt_number_run run;
    if (!take_integer(&text, &run.mark) || !take_integer(&text, &run.number) || !take_integer(&text, &run.stride))
        return true;
    while (runs->len && TT_END(*runs)[-1].mark >= run.mark)
        runs->len--;
    return TT_PUSH(*runs, run);
}

static size_t runs_up_to(const tt_number_runs *runs, int64_t mark)
{
    return TT_COUNT_LEADING(runs->len, i, runs->at[i].mark <= mark);
}

int64_t tt_number_of_mark(const tt_number_runs *runs, int64_t mark)
{
    size_t count = runs_up_to(runs, mark);
    if (!count)
        return mark;
    const tt_number_run *run = &runs->at[count - 1];
    return (int64_t)((uint64_t)run->number + ((uint64_t)mark - (uint64_t)run->mark) * (uint64_t)run->stride);
}

bool tt_take_numbers(const tt_number_runs *runs, tt_step_span *marks, tt_step_span *numbers)
{
    if (marks->first > marks->last)
        return false;
    size_t next = runs_up_to(runs, marks->first);
    bool goes_on = next < runs->len && runs->at[next].mark <= marks->last;
    int64_t first = tt_number_of_mark(runs, marks->first);
    int64_t last = tt_number_of_mark(runs, goes_on ? runs->at[next].mark - 1 : marks->last);
    *numbers = (tt_step_span){TT_MIN(first, last), TT_MAX(first, last)};
    *marks = goes_on ? (tt_step_span){runs->at[next].mark, marks->last} : (tt_step_span){1, 0};
    return true;
}
