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
    if (code < 0x80) {
        out[0] = (char)code;
        return 1;
    }
    size_t len = 4;
    if (code < 0x800)
        len = 2;
    else if (code < 0x10000)
        len = 3;
    for (size_t i = len - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)((0xf00u >> len) | code); /* As many ones as the character has bytes. */
    return len;
}

#endif
