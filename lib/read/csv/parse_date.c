#include <stdio.h>
#include <strings.h>

#include "read/csv/parse.h"
#include "util/calendar.h"
#include "util/text.h"

static const char not_a_date[] = "is not a time that tracetool knows; write it as 2018-03-29 23:33:53.088091";

typedef struct {
    const char *at, *end;
} cursor;

typedef struct {
    int value;
    size_t digits; /* 0 for a month's name. */
} part;

static bool next_is(const cursor *c, const char *any)
{
    return c->at < c->end && *c->at && strchr(any, *c->at);
}

static bool take(cursor *c, const char *word)
{
    size_t len = strlen(word);
    bool found = (size_t)(c->end - c->at) >= len && strncasecmp(c->at, word, len) == 0;
    c->at += found ? len : 0;
    return found;
}

static void skip_spaces(cursor *c)
{
    while (take(c, " ") || take(c, "\xc2\xa0") || take(c, "\xe2\x80\xaf")) {
    }
}

static part take_digits(cursor *c, size_t most)
{
    part p = {0};
    for (; c->at < c->end && tt_is_digit(*c->at) && p.digits < most; p.digits++)
        p.value = p.value * 10 + (*c->at++ - '0');
    return p;
}

/* Its place among these three-letter starts, from 1; or 0. */
static int take_name(cursor *c, const char *names)
{
    for (const char *name = names; *name && c->end - c->at >= 3; name += 3)
        if (strncasecmp(c->at, name, 3) == 0) {
            while (c->at < c->end && tt_is_letter(*c->at))
                c->at++;
            return (int)(name - names) / 3 + 1;
        }
    return 0;
}

/* Puts three parts in the order year, month, day. */
static const char *settle_order(tt_spelling *s, part p[3], bool has_dots)
{
    part year = p[2], month = p[0], day = p[1];
    if (p[0].digits == 4) {
        return p[2].digits ? NULL : not_a_date;
    } else if (p[0].digits && p[1].digits) {
        if (has_dots || p[0].value > 12 || p[1].value > 12) {
            unsigned order = p[1].value > 12 ? TT_MONTH_FIRST : TT_DAY_FIRST;
            if (s->date_order && s->date_order != order)
                return "has its day and month the other way round from the rows before it; write dates as 2018-03-29";
            s->date_order = order;
        } else if (!s->date_order && p[0].value != p[1].value) {
            return "could have the day or the month first; write dates as 2018-03-29";
        }
    }
    if (!p[1].digits || (p[0].digits && s->date_order == TT_DAY_FIRST)) {
        month = p[1];
        day = p[0];
    }
    if (!day.digits || (year.digits != 2 && year.digits != 4))
        return not_a_date;
    year.value += year.digits == 4 ? 0 : year.value < 70 ? 2000 : 1900;
    p[0] = year;
    p[1] = month;
    p[2] = day;
    return NULL;
}

static const char *take_date(tt_spelling *s, cursor *c, part p[3])
{
    if (tt_skip_digits(c->at, c->end) - c->at == 8) {
        for (size_t i = 0; i < 3; i++)
            p[i] = take_digits(c, i ? 2 : 4);
        return NULL;
    }
    bool has_dots = false, has_dashes = false;
    take_name(c, "montuewedthufrisatsun");
    for (size_t i = 0; i < 3; i++) {
        for (; next_is(c, " ,./-"); c->at++) {
            has_dots |= *c->at == '.';
            has_dashes |= *c->at == '-';
        }
        p[i] = take_digits(c, 4);
        if (!p[i].digits && !(p[i].value = take_name(c, "janfebmaraprmayjunjulaugsepoctnovdec")))
            return not_a_date;
        if (next_is(c, ":"))
            return "has no date; a spreadsheet saves only what it shows, so format the column as yyyy-mm-dd "
                   "hh:mm:ss.000";
    }
    if (has_dashes && p[0].digits == 2 && p[1].digits && p[2].digits == 2)
        return "could have the year first or last; write dates as 2018-03-29";
    return settle_order(s, p, has_dots);
}

/* Reads the digits after a decimal mark. */
static int64_t take_fraction(tt_spelling *s, cursor *c)
{
    part fraction = take_digits(c, 9);
    s->nine_digits |= fraction.digits > 6;
    c->at = tt_skip_digits(c->at, c->end);
    for (; fraction.digits < 9; fraction.digits++)
        fraction.value *= 10;
    return fraction.value;
}

static bool take_zone(cursor *c, int64_t *ns)
{
    skip_spaces(c);
    if (!take(c, "Z") && !take(c, "UTC"))
        take(c, "GMT");
    if (!next_is(c, "+-"))
        return true;
    int64_t sign = *c->at++ == '-' ? -1 : 1;
    part hours = take_digits(c, 2);
    take(c, ":");
    part minutes = take_digits(c, 2);
    *ns -= sign * (hours.value * 60 + minutes.value) * 60 * TT_NS_PER_SECOND;
    return hours.digits && hours.value < 24 && minutes.value < 60;
}

static bool take_clock(tt_spelling *s, cursor *c, part clock[3], int64_t *fraction)
{
    while (next_is(c, " ,T_"))
        c->at++;
    size_t count = 0;
    while (count < 3 && c->at < c->end && (!count || take(c, ":") || tt_is_digit(*c->at)))
        if (!(clock[count++] = take_digits(c, 2)).digits)
            return false;
    s->lacks_seconds |= count < 3;
    if (count == 3 && (take(c, ".") || take(c, ",")))
        *fraction = take_fraction(s, c);
    skip_spaces(c);
    bool is_morning = take(c, "AM") || take(c, "a.m.");
    if (!is_morning && !take(c, "PM") && !take(c, "p.m."))
        return count != 1;
    bool possible = clock[0].value <= 12;
    clock[0].value = clock[0].value % 12 + (is_morning ? 0 : 12);
    return possible;
}

bool tt_is_spelled_date(tt_str text)
{
    size_t dots = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.at[i];
        if (c == ':' || c == '/' || (tt_is_letter(c) && (c | 0x20) != 'e') ||
            (c == '-' && i && (text.at[i - 1] | 0x20) != 'e'))
            return true;
        dots += c == '.';
    }
    return dots == 2 && text.len > 4 && text.at[text.len - 4] != '.'; /* Not 1.000.000. */
}

const char *tt_spelled_date(tt_spelling *spelling, tt_str text, int64_t *ns)
{
    cursor c = {text.at, text.at + text.len};
    char rewritten[80];
    const char *iso = text.at;
    int64_t rest = 0;
    bool is_iso = text.len > TT_DATE_SIZE && text.at[TT_DATE_SIZE] == '.' && tt_looks_like_date(text.at) &&
                  tt_skip_digits(text.at + TT_DATE_SIZE + 1, c.end) == c.end;
    if (is_iso) {
        c.at += TT_DATE_SIZE + 1;
        rest = take_fraction(spelling, &c);
    } else {
        part date[3], clock[3] = {0};
        const char *fault = take_date(spelling, &c, date);
        if (fault)
            return fault;
        if (!take_clock(spelling, &c, clock, &rest) || !take_zone(&c, &rest) || c.at != c.end)
            return not_a_date;
        snprintf(rewritten, sizeof rewritten, "%04d-%02d-%02d %02d:%02d:%02d", date[0].value, date[1].value,
                 date[2].value, clock[0].value, clock[1].value, clock[2].value);
        iso = rewritten;
    }
    if (!tt_looks_like_date(iso) || !tt_parse_date(iso, ns))
        return "is no moment in the years 1824 to 2116";
    *ns += rest;
    return NULL;
}
