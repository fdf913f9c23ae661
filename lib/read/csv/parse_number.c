#include <math.h>
#include <strings.h>

#include "read/csv/parse.h"
#include "util/calendar.h"
#include "util/json.h"
#include "util/json_value.h"

static const char not_a_number[] = "is not a number";

/* The length of the space or apostrophe at `at` that may part thousands, or 0. */
static size_t gap_at(const char *at, const char *end)
{
    static const char *const gaps[] = {" ", "'", "_", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (size_t i = 0; i < TT_COUNT(gaps); i++)
        if (tt_str_starts(tt_str_between(at, end), tt_cstr(gaps[i])))
            return strlen(gaps[i]);
    return 0;
}

static char other_mark(char mark)
{
    return mark == '.' ? ',' : '.';
}

/* Which of '.' and ',' is the decimal mark in these digits and marks; 0 if there is no telling. */
static char decimal_mark_of(tt_spelling *s, const char *at, const char *end, bool is_whole)
{
    const char *last = end;
    while (last > at && last[-1] != '.' && last[-1] != ',')
        last--;
    if (last-- == at)
        return '.';
    if (memchr(at, *last, (size_t)(last - at)))
        return s->decimal_mark = other_mark(*last);
    if (end - last != 4 || last - at > 3 || last == at || *at == '0')
        return s->decimal_mark = *last;
    if (s->decimal_mark)
        return s->decimal_mark;
    if (is_whole && (memcmp(last + 1, "000", 3) != 0 || *last == s->separator))
        return other_mark(*last);
    return (char)(!is_whole && *last == (s->separator == ';' ? ',' : '.') ? *last : 0);
}

/* Spells out a positive exponent, unless digits are lost; then takes off a fraction of zeros. */
static const char *simplify(char *plain, bool is_whole)
{
    char *point = strchr(plain, '.'), *exponent = strpbrk(plain, "eE");
    int64_t shift = 0;
    if (exponent && tt_json_integer(tt_cstr(exponent + 1 + (exponent[1] == '+')), &shift) && shift > 0) {
        if (!point || shift > exponent - point - 1)
            return is_whole ? "has been rounded, as a spreadsheet does to long numbers; save it with all its digits"
                            : NULL;
        memmove(point, point + 1, (size_t)shift);
        *(point += shift) = '.';
        *exponent = '\0';
    }
    if (point && !point[1 + strspn(point + 1, "0")])
        *point = '\0';
    return NULL;
}

const char *tt_spelled_number(tt_spelling *spelling, tt_str text, bool is_whole, char plain[TT_PLAIN_NUMBER_SIZE])
{
    const tt_str minus = TT_STR("\xe2\x88\x92");
    if (text.len >= TT_PLAIN_NUMBER_SIZE - 1)
        return not_a_number;
    const char *at = text.at, *end = at + text.len;
    char *to = plain;
    bool is_negative = tt_str_starts(text, minus) || tt_str_starts(text, TT_STR("-"));
    at += tt_str_starts(text, minus) ? minus.len : is_negative || tt_str_starts(text, TT_STR("+"));
    if (is_negative)
        *to++ = '-';
    const char *exponent = at;
    while (exponent < end && (*exponent | 0x20) != 'e')
        exponent++;
    char mark = decimal_mark_of(spelling, at, exponent, is_whole && exponent == end);
    if (!mark)
        return "may have decimals or thousands; save numbers without separators for thousands";
    const char *digits = to;
    for (bool in_fraction = false; at < exponent;) {
        size_t gap = *at == other_mark(mark) ? 1 : tt_is_digit(*at) ? 0 : gap_at(at, exponent);
        if (gap && (in_fraction || to == digits || tt_skip_digits(at + gap, exponent) != at + gap + 3))
            return not_a_number;
        if (!gap && !tt_is_digit(*at) && (*at != mark || in_fraction))
            return not_a_number;
        if (*at == mark && to == digits && at + 1 < exponent)
            *to++ = '0';
        in_fraction |= *at == mark;
        if (!gap && (*at != mark || at + 1 < exponent))
            *to++ = (char)(*at == mark ? '.' : *at);
        at += gap ? gap : 1;
    }
    memcpy(to, exponent, (size_t)(end - exponent));
    to[end - exponent] = '\0';
    return to == digits ? not_a_number : simplify(plain, is_whole);
}

const char *tt_spelled_integer(tt_spelling *spelling, tt_str text, int64_t *out)
{
    if (text.len && tt_parse_integer(text, out) == text.len)
        return NULL;
    char plain[TT_PLAIN_NUMBER_SIZE];
    const char *fault = tt_spelled_number(spelling, text, true, plain);
    if (fault)
        return fault;
    return tt_json_integer(tt_cstr(plain), out) ? NULL : "is not a whole number of up to 64 bits";
}

const char *tt_spelled_real(tt_spelling *spelling, tt_str text, double *out)
{
    const struct {
        const char *name;
        double value;
    } specials[] = {{"nan", NAN}, {"inf", INFINITY}, {"-inf", -INFINITY}};
    for (size_t i = 0; i < TT_COUNT(specials); i++)
        if (text.len == strlen(specials[i].name) && strncasecmp(text.at, specials[i].name, text.len) == 0) {
            *out = specials[i].value;
            return NULL;
        }
    char plain[TT_PLAIN_NUMBER_SIZE];
    const char *fault = tt_spelled_number(spelling, text, false, plain);
    if (fault)
        return fault;
    /* Unlike strtod, Jansson does not follow the locale of the program that we are in. */
    json_t *number = tt_json_load(tt_cstr(plain), JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL, &(bool){0});
    *out = json_number_value(number);
    fault = number ? NULL : not_a_number;
    json_decref(number);
    return fault;
}
