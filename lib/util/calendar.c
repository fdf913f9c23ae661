#include "util/calendar.h"

#include "format/event.h"

enum { DAY = 86400, DAYS_IN_400_YEARS = 146097, MARCH_0000_TO_EPOCH = 719468 };

bool tt_looks_like_date(const char *text)
{
    static const char pattern[] = "dddd-dd-dd dd:dd:dd";
    for (size_t i = 0; i < TT_DATE_SIZE; i++)
        if (pattern[i] == 'd' ? !tt_is_digit(text[i]) : text[i] != pattern[i] && !(i == 10 && text[i] == 'T'))
            return false;
    return true;
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + (text[1] - '0');
}

bool tt_parse_date(const char *text, int64_t *ns)
{
    static const int month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = two_digits(text) * 100 + two_digits(text + 2), month = two_digits(text + 5), day = two_digits(text + 8);
    int hour = two_digits(text + 11), minute = two_digits(text + 14), second = two_digits(text + 17);
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1 || day > month_days[month - 1] + (month == 2 && leap) ||
        hour > 23 || minute > 59 || second > 60)
        return false;
    /* Hinnant's days_from_civil. Years that begin in March put the leap day last. */
    int years = year - (month <= 2), day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    int64_t days = years * 365 + years / 4 - years / 100 + years / 400 + day_of_year - MARCH_0000_TO_EPOCH;
    int64_t seconds = days * DAY + hour * 3600 + minute * 60 + second;
    if (llabs(seconds) >= TT_TIME_LIMIT / TT_NS_PER_SECOND - 1)
        return false;
    *ns = seconds * TT_NS_PER_SECOND;
    return true;
}

static void put_digits(char *out, int64_t value, size_t digits)
{
    for (; digits; value /= 10)
        out[--digits] = (char)('0' + value % 10);
}

/* Hinnant's civil_from_days. It stands in for gmtime_r, which takes a lock and looks at TZ. */
void tt_format_date(int64_t seconds, char *out)
{
    int64_t since = seconds + (int64_t)MARCH_0000_TO_EPOCH * DAY, days = since / DAY, clock = since % DAY;
    int64_t in_era = days % DAYS_IN_400_YEARS;
    int64_t year = (in_era - in_era / 1460 + in_era / 36524 - in_era / (DAYS_IN_400_YEARS - 1)) / 365;
    int64_t day_of_year = in_era - (year * 365 + year / 4 - year / 100), from_march = (5 * day_of_year + 2) / 153;
    int64_t month = (from_march + 2) % 12 + 1;
    memcpy(out, "0000-00-00 00:00:00", TT_DATE_SIZE); // NOLINT(bugprone-not-null-terminated-result)
    put_digits(out, days / DAYS_IN_400_YEARS * 400 + year + (month <= 2), 4);
    put_digits(out + 5, month, 2);
    put_digits(out + 8, day_of_year - (153 * from_march + 2) / 5 + 1, 2);
    put_digits(out + 11, clock / 3600, 2);
    put_digits(out + 14, clock / 60 % 60, 2);
    put_digits(out + 17, clock % 60, 2);
}

size_t tt_format_iso(int64_t ns, unsigned digits, char out[TT_ISO_SIZE])
{
    int64_t fraction = ns % TT_NS_PER_SECOND;
    tt_format_date(ns / TT_NS_PER_SECOND - (fraction < 0), out);
    out[TT_DATE_SIZE] = '.';
    put_digits(out + TT_DATE_SIZE + 1, fraction < 0 ? fraction + TT_NS_PER_SECOND : fraction, 9);
    return TT_DATE_SIZE + 1 + digits;
}

static const char *skip_sign(const char *at, const char *end, bool *negative)
{
    *negative = at < end && *at == '-';
    return at + (at < end && (*at == '-' || *at == '+'));
}

bool tt_parse_decimal(tt_str text, int places, int64_t *out)
{
    enum { HUGE_EXPONENT = 1000 };
    bool negative, shrinks = false;
    const char *end = text.at + text.len, *digits = skip_sign(text.at, end, &negative);
    const char *point = tt_skip_digits(digits, end),
               *stop = point < end && *point == '.' ? tt_skip_digits(point + 1, end) : point;
    if (stop - digits == (stop > point))
        return false;
    int64_t exponent = 0;
    if (stop < end) {
        const char *at = skip_sign(stop + 1, end, &shrinks);
        if ((*stop | 0x20) != 'e' || at == end || tt_skip_digits(at, end) != end)
            return false;
        for (; at < end; at++)
            exponent = TT_MIN(exponent * 10 + (*at - '0'), HUGE_EXPONENT);
    }
    /* Take the digits down to the unit, then round on the next one. */
    int64_t wanted = (point - digits) + places + (shrinks ? -exponent : exponent), value = 0;
    for (const char *at = digits; wanted >= 0; wanted--) {
        if (at == point && at < stop)
            at++;
        int digit = at < stop ? *at++ - '0' : 0;
        if (wanted && value > TT_TIME_LIMIT / 10)
            return false;
        value = wanted ? value * 10 + digit : value + (digit >= 5);
    }
    *out = negative ? -value : value;
    return value < TT_TIME_LIMIT;
}
