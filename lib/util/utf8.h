/* Names are made valid UTF-8 as they enter the dictionary, so that no output has to check them. */
#ifndef TT_UTIL_UTF8_H
#define TT_UTIL_UTF8_H

#include <locale.h>

#include "base/codepoint.h"
#include "base/vec.h"

#define TT_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TT_REPLACEMENT_TEXT "\xef\xbf\xbd" /* U+FFFD. */

typedef struct {
    uint32_t code;
    uint32_t len; /* In bytes. */
    bool is_valid;
} tt_character;

/* The character at `at`, which is before `end`. An invalid byte is U+FFFD, of length 1. */
tt_character tt_utf8_decode(const char *at, const char *end);
bool tt_utf8_valid(tt_str text);
/* Appends the text, with U+FFFD for each byte that is not part of a valid character. */
void tt_utf8_repair(tt_buf *out, tt_str text);

/* For uselocale, since the program's own need not be UTF-8. Zero if the system has none. */
locale_t tt_utf8_locale(void);

#endif
