/* Numbers and dates as people and spreadsheets write them. What could be read in two ways is refused, unless earlier
 * cells of the file have shown which way it goes. */
#ifndef TT_READ_CSV_PARSE_H
#define TT_READ_CSV_PARSE_H

#include "base/vec.h"

/* What a file has shown so far. Zero-initialised means nothing. */
typedef struct {
    char decimal_mark;
    char separator; /* Between cells. Semicolons go with decimal commas. */
    enum { TT_ORDER_UNKNOWN, TT_DAY_FIRST, TT_MONTH_FIRST } date_order;
    bool nine_digits;   /* Some time has more than six decimals. */
    bool lacks_seconds; /* Some time stops at the minute, or before it. */
} tt_csv_conventions;

enum { TT_PLAIN_NUMBER_SIZE = 64 };

/* These take text with a NUL after it. They return NULL, or what is wrong, worded to follow the text. */

/* Rewrites a number as C writes it. With `is_whole`, "1,024" can only have thousands. */
const char *tt_csv_normalize_number(tt_csv_conventions *conventions, tt_str text, bool is_whole,
                                    char plain[TT_PLAIN_NUMBER_SIZE]);
/* Up to 64 bits, signed or not, or in hexadecimal. */
const char *tt_csv_parse_integer(tt_csv_conventions *conventions, tt_str text, int64_t *out);
const char *tt_csv_parse_real(tt_csv_conventions *conventions, tt_str text, double *out);

/* Whether it is more likely meant as a date than as a number. */
bool tt_csv_is_date(tt_str text);
/* Nanoseconds since the epoch. A time with no zone is in UTC. */
const char *tt_csv_parse_date(tt_csv_conventions *conventions, tt_str text, int64_t *ns);

#endif
