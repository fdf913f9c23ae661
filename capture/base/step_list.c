#include "base/step_list.h"

#include <string.h>

static bool take_number(const char **at, int64_t *number)
{
    *at += strspn(*at, " ");
    bool negative = **at == '-';
    const char *digit = *at + negative, *end = digit + strspn(digit, "0123456789");
    if (digit == end)
        return false;
    for (*number = 0; digit < end; digit++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? '0' - *digit : *digit - '0', number))
            return false;
    *at = end + strspn(end, " ");
    return true;
}

bool tt_take_step_span(const char **at, tt_step_span *span)
{
    if (!take_number(at, &span->first))
        return false;
    span->last = span->first;
    if (**at == '-') {
        span->last = INT64_MAX;
        if (*++*at && **at != ',' && !take_number(at, &span->last))
            return false;
    }
    return !**at || **at == ',';
}
