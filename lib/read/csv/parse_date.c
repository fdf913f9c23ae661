#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "base/c_locale.h"
#include "read/csv/parse.h"
#include "util/calendar.h"
#include "util/text.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIGITS "0123456789"

enum { LONGEST_DATE = 63 };

static const char not_a_date[] = "is not a time that tracetool knows; write it as 2018-03-29 23:33:53.088091";

/* Moves past the first of these formats of strptime that matches without splitting a number. */
static bool take(const char **at, const char *const *formats, struct tm *out)
{
    for (; *formats; formats++) {
        struct tm found = {0};
        const char *end = strptime_l(*at, *formats, &found, tt_c_locale());
        if (end && !(tt_is_digit(*end) && tt_is_digit(end[-1]))) {
            *at = end;
            *out = found;
            return true;
        }
    }
    return false;
}

/* Moves past the first of these words that is there, in any letter case. */
static bool take_word(const char **at, const char *const *words)
{
    for (; *words; words++)
        if (strncasecmp(*at, *words, strlen(*words)) == 0) {
            *at += strlen(*words);
            return true;
        }
    return false;
}

/* Keeps the formats few: a run of separators becomes a slash and spaces, and a name three letters and spaces. */
static void normalize(const char *text, char out[LONGEST_DATE + 1])
{
    static const char separators[] = " ,./-";
    size_t i = 0;
    for (size_t letters = 0; text[i] && i < LONGEST_DATE; i++) {
        letters = tt_is_letter(text[i]) ? letters + 1 : 0;
        if (strchr(separators, text[i]))
            out[i] = i == 0 || strchr(separators, text[i - 1]) ? ' ' : '/';
        else
            out[i] = (char)(letters > 3 ? ' ' : text[i]);
    }
    out[i] = '\0';
}

/* For three numbers with the year last. `written` is the same date before it was normalized. */
static const char *take_day_and_month(tt_csv_conventions *seen, const char **at, const char *written, struct tm *date)
{
    struct tm swapped = {0};
    const char *start = *at, *swapped_end = *at;
    bool day_may_lead = take(at, LIST("%d/%m/%Y"), date);
    bool month_may_lead = take(&swapped_end, LIST("%m/%d/%Y"), &swapped);
    if (!day_may_lead && !month_may_lead)
        return not_a_date;
    *at = TT_MAX(*at, swapped_end);
    size_t len = (size_t)(*at - start);
    if (memchr(written, '-', len) && strspn(start, DIGITS) == 2 && !tt_is_digit(start[len - 3]))
        return "could have the year first or last; write dates as 2018-03-29";
    if (day_may_lead != month_may_lead || memchr(written, '.', len)) {
        unsigned order = day_may_lead ? TT_DAY_FIRST : TT_MONTH_FIRST;
        if (seen->date_order && seen->date_order != order)
            return "has its day and month the other way round from the rows before it; write dates as 2018-03-29";
        seen->date_order = order;
    } else if (!seen->date_order && date->tm_mon != swapped.tm_mon) {
        return "could have the day or the month first; write dates as 2018-03-29";
    }
    if (seen->date_order == TT_MONTH_FIRST)
        *date = swapped;
    return NULL;
}

static const char *take_date(tt_csv_conventions *seen, const char **text, struct tm *date)
{
    char normal[LONGEST_DATE + 1] = "";
    normalize(*text, normal);
    const char *at = normal;
    if (tt_is_letter(*at))
        take(&at, LIST("%a / "), date);
    /* strptime is slow to find that there is no month's name, so it is not asked to. */
    const char *word = at + strspn(at, DIGITS "/ "), *fault = NULL, *clock = at;
    bool has_name = tt_is_letter(word[0]) && tt_is_letter(word[1]) && tt_is_letter(word[2]);
    size_t first_digits = strspn(at, DIGITS);
    bool is_year_first = first_digits == 4 || first_digits == 8;
    if (take(&clock, has_name ? LIST("%b /%d/%H:", "%d/ %b /%H:") : LIST("%Y:", "%Y/%Y:", "%Y/%Y/%Y:"), date))
        return "has no date; a spreadsheet saves only what it shows, so format the column as yyyy-mm-dd hh:mm:ss.000";
    if (is_year_first) {
        if (!take(&at, first_digits == 8 ? LIST("%Y%m%d") : LIST("%Y/%m/%d", "%Y/ %b /%d", "%Y%b%d"), date))
            return not_a_date;
    } else if (!has_name || !take(&at, LIST("%d/ %b /%Y", "%b /%d/%Y", "%d%b%Y", "%d%b /%Y", "%b%d/%Y"), date)) {
        fault = take_day_and_month(seen, &at, *text + (at - normal), date);
    }
    if (!fault && !is_year_first && !tt_is_digit(at[-3])) {
        if (!tt_is_digit(at[-2]))
            return not_a_date;
        date->tm_year += date->tm_year + 1900 < 70 ? 2000 : 1900; /* It has two digits. */
    }
    *text += at - normal;
    return fault;
}

/* Reads a time of day, or a zone's offset. Returns how many of hours, minutes and seconds it has. */
static int take_clock(const char **at, struct tm *clock)
{
    size_t digits = strspn(*at, DIGITS);
    if (take(at, digits == 6 ? LIST("%H%M%S") : LIST("%H:%M:%S"), clock))
        return 3;
    if (take(at, digits == 4 ? LIST("%H%M") : LIST("%H:%M"), clock))
        return 2;
    return take(at, LIST("%H"), clock) ? 1 : 0;
}

/* Reads the digits after a decimal mark, as nanoseconds. */
static int64_t take_fraction(tt_csv_conventions *seen, const char **at)
{
    size_t digits = strspn(*at, DIGITS);
    int64_t ns = 0;
    for (size_t i = 0; i < 9; i++)
        ns = ns * 10 + (i < digits ? (*at)[i] - '0' : 0);
    seen->nine_digits |= digits > 6;
    *at += digits;
    return ns;
}

static void skip_spaces(const char **at)
{
    while (take_word(at, LIST(" ", "\xc2\xa0", "\xe2\x80\xaf"))) {
    }
}

/* Reads all that follows a date. `*ns` gets the fraction of a second, less the zone's offset. */
static bool parse_time_of_day(tt_csv_conventions *seen, const char *at, struct tm *clock, int64_t *ns)
{
    at += strspn(at, " ,T_");
    int fields = take_clock(&at, clock);
    if (fields == 0 && *at)
        return false;
    seen->lacks_seconds |= fields < 3;
    if (fields == 3 && take_word(&at, LIST(".", ",")))
        *ns = take_fraction(seen, &at);
    skip_spaces(&at);
    bool is_morning = take_word(&at, LIST("AM", "a.m."));
    if (is_morning || take_word(&at, LIST("PM", "p.m."))) {
        if (clock->tm_hour > 12)
            return false;
        clock->tm_hour = clock->tm_hour % 12 + (is_morning ? 0 : 12);
    } else if (fields == 1) {
        return false;
    }
    skip_spaces(&at);
    take_word(&at, LIST("Z", "UTC", "GMT"));
    if (*at == '+' || *at == '-') {
        int sign = *at++ == '-' ? -1 : 1;
        struct tm zone;
        if (!take_clock(&at, &zone))
            return false;
        *ns -= sign * (zone.tm_hour * 3600 + zone.tm_min * 60 + zone.tm_sec) * TT_NS_PER_SECOND;
    }
    return !*at;
}

bool tt_csv_is_date(tt_str text)
{
    size_t dots = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.at[i];
        bool is_dash = c == '-' && i && (text.at[i - 1] | 0x20) != 'e'; /* And no sign, of a number or its exponent. */
        if (c == ':' || c == '/' || is_dash || (tt_is_letter(c) && (c | 0x20) != 'e'))
            return true;
        dots += c == '.';
    }
    return dots == 2 && text.len > 4 && text.at[text.len - 4] != '.'; /* Not 1.000.000. */
}

const char *tt_csv_parse_date(tt_csv_conventions *conventions, tt_str text, int64_t *ns)
{
    char rewritten[80];
    const char *iso = text.at, *at = text.at, *end = text.at + text.len;
    int64_t rest = 0;
    bool is_iso = text.len > TT_DATE_SIZE && text.at[TT_DATE_SIZE] == '.' && tt_looks_like_date(text.at) &&
                  tt_skip_digits(text.at + TT_DATE_SIZE + 1, end) == end;
    if (is_iso) { /* What `events` writes, which need not wait for strptime. */
        at += TT_DATE_SIZE + 1;
        rest = take_fraction(conventions, &at);
    } else {
        struct tm date = {0}, clock = {0};
        const char *fault = take_date(conventions, &at, &date);
        if (fault)
            return fault;
        if (strlen(text.at) != text.len || !parse_time_of_day(conventions, at, &clock, &rest))
            return not_a_date;
        snprintf(rewritten, sizeof rewritten, "%04d-%02d-%02d %02d:%02d:%02d", date.tm_year + 1900, date.tm_mon + 1,
                 date.tm_mday, clock.tm_hour, clock.tm_min, clock.tm_sec);
        iso = rewritten;
    }
    if (!tt_looks_like_date(iso) || !tt_parse_date(iso, ns))
        return "is no moment in the years 1824 to 2116";
    *ns += rest;
    return NULL;
}
