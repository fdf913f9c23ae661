/* Dates and decimal times, in UTC and with no help from the environment. */
#ifndef TT_UTIL_CALENDAR_H
#define TT_UTIL_CALENDAR_H

#include "base/now.h"
#include "util/digits.h"

enum {
    TT_DATE_SIZE = 19, /* 2018-03-29 23:33:53 */
    TT_ISO_SIZE = 29,  /* 2018-03-29 23:33:53.088091000 */
};

/* Whether TT_DATE_SIZE bytes have a date's digits and punctuation. A T may stand for the space. */
bool tt_looks_like_date(const char *text);
/* For text that looks like a date. False if there is no such moment, or it is past TT_TIME_LIMIT. */
bool tt_parse_date(const char *text, int64_t *ns);
/* Writes TT_DATE_SIZE bytes. */
void tt_format_date(int64_t seconds, char *out);
/* Writes the date, a point and `digits` digits, and returns the length. */
size_t tt_format_iso(int64_t ns, unsigned digits, char out[TT_ISO_SIZE]);

/* Reads a decimal number, perhaps with a sign, a fraction and an exponent, as a whole count of units of
 * 10^-`places`, rounding half away from zero. False if `text` is anything else, or the result is past TT_TIME_LIMIT. */
bool tt_parse_decimal(tt_str text, int places, int64_t *out);

#endif
