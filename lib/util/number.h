/* Numbers and times as text, the same in every locale. Each call needs TT_NUMBER_ROOM bytes, and returns the end. */
#ifndef TT_UTIL_NUMBER_H
#define TT_UTIL_NUMBER_H

#include <tracetool/table.h>

#include "util/calendar.h"

enum { TT_NUMBER_ROOM = 32 };

/* "00" to "99". */
extern const char tt_digit_pairs[100][2];

static inline char *tt_copy_str(char *to, tt_str text)
{
    memcpy(to, text.at, text.len);
    return to + text.len;
}

char *tt_format_uint(char *to, uint64_t value);
char *tt_format_int(char *to, int64_t value);
/* The fewest digits that read back as the same value; or nan, inf, -inf. */
char *tt_format_real(char *to, double value);
/* For people: rounded, in the unit that suits the hint and the size. */
char *tt_format_amount(char *to, double value, tt_hint hint);

/* An amount with its unit, for a sentence. */
typedef struct {
    char text[TT_NUMBER_ROOM + 1];
} tt_amount_text;

static inline tt_amount_text tt_time_words(int64_t ns)
{
    tt_amount_text words;
    *tt_format_amount(words.text, (double)ns, TT_HINT_DURATION) = '\0';
    return words;
}

/* Neighbouring times mostly share their second, so its date is worked out once. */
typedef struct {
    tt_time_style style;
    int64_t origin; /* Time 0, in the styles that count nanoseconds. */
    bool nanoseconds;
    int64_t second;
    char date[TT_DATE_SIZE + 1]; /* Of `second`, with the point after it. */
} tt_time_formatter;

tt_time_formatter tt_time_formatter_new(tt_time_style style, int64_t first_time, unsigned digits);

static inline char *tt_format_time(char *to, tt_time_formatter *formatter, int64_t ns)
{
    if (formatter->style != TT_TIME_ISO)
        return tt_format_int(to, (int64_t)((uint64_t)ns - (uint64_t)formatter->origin));
    int64_t second = ns / TT_NS_PER_SECOND, fraction = ns % TT_NS_PER_SECOND;
    if (TT_UNLIKELY(fraction < 0)) {
        second--;
        fraction += TT_NS_PER_SECOND;
    }
    if (TT_UNLIKELY(second != formatter->second)) {
        formatter->second = second;
        tt_format_date(second, formatter->date);
    }
    uint32_t micros = (uint32_t)fraction / 1000, nanos = (uint32_t)fraction % 1000;
    to = tt_copy_str(to, (tt_str){formatter->date, sizeof formatter->date});
    memcpy(to, tt_digit_pairs[micros / 10000], 2);
    memcpy(to + 2, tt_digit_pairs[micros / 100 % 100], 2);
    memcpy(to + 4, tt_digit_pairs[micros % 100], 2);
    if (!formatter->nanoseconds)
        return to + 6;
    to[6] = (char)('0' + nanos / 100);
    memcpy(to + 7, tt_digit_pairs[nanos % 100], 2);
    return to + 9;
}

/* A value of any type but text, as programs read it. */
static inline char *tt_format_value(char *to, tt_time_formatter *formatter, tt_type type, const tt_array *array,
                                    size_t row)
{
    if (type == TT_TYPE_REAL)
        return tt_format_real(to, ((const double *)array->values)[row]);
    int64_t value = ((const int64_t *)array->values)[row];
    if (type == TT_TYPE_TIME)
        return tt_format_time(to, formatter, value);
    return type == TT_TYPE_INT ? tt_format_int(to, value) : tt_format_uint(to, (uint64_t)value);
}

#endif
