#include <math.h>

#include "base/c_locale.h"
#include "read/csv/parse.h"
#include "util/json.h"
#include "util/text.h"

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
static char decimal_mark_of(tt_csv_conventions *seen, const char *at, const char *end, bool is_whole)
{
    const char *decimals = end;
    while (decimals > at && decimals[-1] != '.' && decimals[-1] != ',')
        decimals--;
    if (decimals == at)
        return '.';
    char last = decimals[-1];
    size_t before = (size_t)(decimals - 1 - at);
    bool may_be_thousands = end - decimals == 3 && before >= 1 && before <= 3 && *at != '0';
    if (memchr(at, last, before))
        seen->decimal_mark = other_mark(last);
    else if (!may_be_thousands)
        seen->decimal_mark = last;
    if (seen->decimal_mark)
        return seen->decimal_mark;
    if (is_whole && (memcmp(decimals, "000", 3) != 0 || last == seen->separator))
        return other_mark(last);
    if (!is_whole && last == (seen->separator == ';' ? ',' : '.'))
        return last;
    return 0;
}

/* Applies a positive exponent, unless digits are lost; then takes off a fraction of zeros. */
static const char *simplify(char *plain, bool is_whole)
{
    char *point = strchr(plain, '.'), *exponent = strpbrk(plain, "eE");
    int64_t shift = 0;
    if (exponent && tt_json_integer(tt_cstr(exponent + 1 + (exponent[1] == '+')), &shift) && shift > 0) {
        if (!point || shift > exponent - point - 1)
            return is_whole ? "has been rounded, as a spreadsheet does to long numbers; save it with all its digits"
                            : NULL;
        memmove(point, point + 1, (size_t)shift);
        point += shift;
        *point = '.';
        *exponent = '\0';
    }
    if (point && !point[1 + strspn(point + 1, "0")])
        *point = '\0';
    return NULL;
}

const char *tt_csv_normalize_number(tt_csv_conventions *conventions, tt_str text, bool is_whole,
                                    char plain[TT_PLAIN_NUMBER_SIZE])
{
    if (text.len >= TT_PLAIN_NUMBER_SIZE - 1)
        return not_a_number;
    char *to = plain;
    if (tt_cut_prefix(&text, "-") || tt_cut_prefix(&text, "\xe2\x88\x92")) /* U+2212, the minus sign. */
        *to++ = '-';
    else
        tt_cut_prefix(&text, "+");
    const char *at = text.at, *end = at + text.len;
    const char *exponent = at;
    while (exponent < end && (*exponent | 0x20) != 'e')
        exponent++;
    char mark = decimal_mark_of(conventions, at, exponent, is_whole && exponent == end);
    if (!mark)
        return "may have decimals or thousands; save numbers without separators for thousands";
    const char *digits = to;
    for (bool in_fraction = false; at < exponent;) {
        if (tt_is_digit(*at)) {
            *to++ = *at++;
        } else if (*at == mark && !in_fraction) {
            in_fraction = true;
            if (++at < exponent) /* "5." is 5, and ".5" is 0.5. */
                to = stpcpy(to, to == digits ? "0." : ".");
        } else {
            size_t gap = *at == other_mark(mark) ? 1 : gap_at(at, exponent);
            at += gap;
            if (!gap || in_fraction || to == digits || tt_skip_digits(at, exponent) != at + 3)
                return not_a_number;
        }
    }
    memcpy(to, exponent, (size_t)(end - exponent));
    to[end - exponent] = '\0';
    return to == digits ? not_a_number : simplify(plain, is_whole);
}

const char *tt_csv_parse_integer(tt_csv_conventions *conventions, tt_str text, int64_t *out)
{
    if (text.len && tt_parse_integer(text, out) == text.len)
        return NULL;
    char plain[TT_PLAIN_NUMBER_SIZE];
    const char *fault = tt_csv_normalize_number(conventions, text, true, plain);
    if (fault)
        return fault;
    return tt_json_integer(tt_cstr(plain), out) ? NULL : "is not a whole number of up to 64 bits";
}

const char *tt_csv_parse_real(tt_csv_conventions *conventions, tt_str text, double *out)
{
    char *end;
    *out = strtod_l(text.at, &end, tt_c_locale());
    if (end == text.at + text.len && text.len && tt_is_letter(end[-1]) && !isfinite(*out)) /* nan or inf. */
        return NULL;
    char plain[TT_PLAIN_NUMBER_SIZE];
    const char *fault = tt_csv_normalize_number(conventions, text, false, plain);
    if (fault)
        return fault;
    *out = strtod_l(plain, &end, tt_c_locale());
    return *end || isinf(*out) ? not_a_number : NULL;
}
