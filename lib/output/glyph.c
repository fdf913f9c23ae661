#include "output/glyph.h"

#include <stdio.h>
#include <utf8proc.h>

#include "util/utf8.h"

/* Negative for a character that must be escaped. */
static int width_of(uint32_t code)
{
    bool reorders_the_line = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    if (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CN || reorders_the_line)
        return -1;
    /* Terminals give a column to a spacing mark, such as a vowel sign of Hindi, and utf8proc does not. */
    return category == UTF8PROC_CATEGORY_MC ? 1 : utf8proc_charwidth((int32_t)code);
}

typedef struct {
    size_t len, width; /* Bytes of the text; columns of the terminal. */
    char escape[12];   /* Shown in its place, unless empty. */
} glyph;

static glyph read_unusual(const char *at, const char *end)
{
    static const char letters[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    tt_character c = tt_utf8_decode(at, end);
    glyph g = {.len = c.len};
    int width = width_of(c.code);
    if (c.code < sizeof letters && letters[c.code])
        width = snprintf(g.escape, sizeof g.escape, "\\%c", letters[c.code]);
    else if (width < 0)
        width = snprintf(g.escape, sizeof g.escape, c.code < 0x80 ? "\\x%02x" : "\\u{%x}", c.code);
    g.width = (size_t)width;
    return g;
}

static inline glyph read_glyph(const char *at, const char *end)
{
    return *at >= ' ' && *at < 0x7f ? (glyph){.len = 1, .width = 1} : read_unusual(at, end);
}

size_t tt_shown_width(tt_str text)
{
    size_t width = 0;
    for (const char *at = text.at, *end = at + text.len; at < end;) {
        glyph g = read_glyph(at, end);
        at += g.len;
        width += g.width;
    }
    return width;
}

/* Appends as much as fits in `limit` columns, takes it off `*text`, and returns its width. */
static size_t show_start(tt_buf *buf, tt_str *text, size_t limit)
{
    const char *at = text->at, *end = at + text->len, *pending = at;
    size_t width = 0;
    while (at < end) {
        glyph g = read_glyph(at, end);
        if (g.width > limit - width)
            break;
        if (g.escape[0]) {
            tt_buf_str(buf, tt_str_between(pending, at));
            tt_buf_add(buf, g.escape, g.width);
            pending = at + g.len;
        }
        at += g.len;
        width += g.width;
    }
    tt_buf_str(buf, tt_str_between(pending, at));
    *text = tt_str_between(at, end);
    return width;
}

void tt_show(tt_buf *buf, tt_str text, size_t width, size_t limit)
{
    if (width > limit) {
        size_t head = show_start(buf, &text, (limit - 1) / 2), room = limit - head;
        /* A combining mark goes with the character before it. */
        for (width -= head; text.len;) {
            glyph g = read_glyph(text.at, text.at + text.len);
            if (width < room && g.width)
                break;
            text = (tt_str){text.at + g.len, text.len - g.len};
            width -= g.width;
        }
        for (; room > width; room--) /* More than one where a wide character did not fit. */
            tt_buf_str(buf, TT_STR("…"));
    }
    show_start(buf, &text, SIZE_MAX);
}
