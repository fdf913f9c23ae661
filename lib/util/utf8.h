/* Names are made valid UTF-8 as they enter the dictionary, so that no output has to check them. */
#ifndef TT_UTIL_UTF8_H
#define TT_UTIL_UTF8_H

#include <locale.h>

#include "base/codepoint.h"
#include "base/vec.h"

#define TT_BYTE_ORDER_MARK "\xef\xbb\xbf"

bool tt_utf8_valid(tt_str text);
/* Appends the text, with U+FFFD for each byte that is not part of a valid character. */
void tt_utf8_repair(tt_buf *out, tt_str text);

/* For uselocale, since the program's own need not be UTF-8. Zero if the system has none. */
locale_t tt_utf8_locale(void);

/* The character that a UTF-16 pair stands for, or 0 if they are no pair. */
static inline uint32_t tt_surrogate_pair(uint32_t high, uint32_t low)
{
    return high >> 10 == 0x36 && low >> 10 == 0x37 ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

#endif
