/* Decimal digits, a word at a time. */
#ifndef TT_UTIL_DIGITS_H
#define TT_UTIL_DIGITS_H

#include "base/bytes.h"

static inline bool tt_is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

static inline const char *tt_skip_digits(const char *at, const char *end)
{
    while (at < end && tt_is_digit(*at))
        at++;
    return at;
}

/* The top bit of the word's first byte that is no digit, and perhaps of later ones. */
static inline uint64_t tt_not_digits(uint64_t word)
{
    word ^= 0x3030303030303030u;
    return ((word + 0x7676767676767676u) | word) & 0x8080808080808080u;
}

static inline unsigned tt_count_digits(uint64_t word)
{
    uint64_t others = tt_not_digits(word);
    return others ? (unsigned)__builtin_ctzll(others) / 8 : 8;
}

/* The value of the word's first 1 to 8 bytes, which are digits. */
static inline uint32_t tt_digits_value(uint64_t word, unsigned count)
{
    word = (word & 0x0f0f0f0f0f0f0f0fu) << 8 * (8 - count);
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffu;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffu;
    return (uint32_t)(word * 10000 + (word >> 32));
}

/* Reads up to 16 digits from padded text, and returns how many. */
static inline unsigned tt_read_digits(const char *at, uint64_t *value)
{
    static const uint32_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    uint64_t word = tt_load64(at);
    unsigned count = tt_count_digits(word);
    *value = count ? tt_digits_value(word, count) : 0;
    if (count < 8)
        return count;
    word = tt_load64(at + 8);
    unsigned more = tt_count_digits(word);
    if (more)
        *value = *value * powers[more] + tt_digits_value(word, more);
    return count + more;
}

#endif
