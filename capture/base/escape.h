/* Text that came from a trace, made safe for a terminal. */
#ifndef TT_BASE_ESCAPE_H
#define TT_BASE_ESCAPE_H

#include <stdbool.h>
#include <stdio.h>

enum { TT_LINE_SIZE = 8192 };

/* Fills `line` with as many whole characters as fit, and returns their length. */
static inline int tt_escape_controls(char *line, size_t size, const char *text)
{
    enum { LONGEST = sizeof "\\u{9f}" };
    size_t len = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool continues = (*at & 0xc0) == 0x80;
        if (len + (continues ? 1 : LONGEST) >= size)
            break;
        if (*at < ' ' || *at == 0x7f)
            len += (size_t)snprintf(line + len, LONGEST, "\\x%02x", *at);
        else if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            len += (size_t)snprintf(line + len, LONGEST, "\\u{%x}", *++at);
        else
            line[len++] = (char)*at;
    }
    return (int)len;
}

#endif
