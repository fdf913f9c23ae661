/* A character as UTF-8. */
#ifndef TT_BASE_CODEPOINT_H
#define TT_BASE_CODEPOINT_H

#include <stddef.h>
#include <stdint.h>

enum { TT_REPLACEMENT_CHARACTER = 0xfffd };

/* Writes up to 4 bytes and returns how many. A surrogate, or a code beyond Unicode, becomes U+FFFD. */
static inline size_t tt_utf8_encode(uint32_t code, char *out)
{
    if (code >> 11 == 0x1b || code > 0x10ffff)
        code = TT_REPLACEMENT_CHARACTER;
    size_t len = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = len - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(len == 1 ? code : (0xf00u >> len) | code);
    return len;
}

#endif
