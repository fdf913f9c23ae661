#include "output/markup.h"

#include "util/utf8.h"

static bool continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* C1 controls, the two noncharacters that XML forbids, and what changes the direction of the text. */
static bool is_unfit(uint32_t code)
{
    return (code >= 0x80 && code < 0xa0) || code == 0xfffe || code == 0xffff || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_ascii(tt_buf *buf, uint8_t byte)
{
    enum { CONTROL_PICTURES = 0x2400, DELETE_PICTURE = 0x2421 };
    static const char *const entities[] = {
        ['"'] = "&quot;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;"};
    char picture[4];
    if ((byte < ' ' && byte != '\t') || byte == 0x7f)
        tt_buf_add(buf, picture, tt_utf8_encode(byte == 0x7f ? DELETE_PICTURE : CONTROL_PICTURES + byte, picture));
    else if (byte < TT_COUNT(entities) && entities[byte])
        tt_markup(buf, entities[byte]);
    else
        tt_buf_byte(buf, byte);
}

void tt_markup_text(tt_buf *buf, tt_str text)
{
    for (size_t i = 0; i < text.len;) {
        if ((uint8_t)text.at[i] < 0x80) {
            add_ascii(buf, (uint8_t)text.at[i++]);
            continue;
        }
        tt_character c = tt_utf8_decode(text.at + i, text.at + text.len); /* A path need not be valid. */
        tt_buf_str(buf, c.is_valid && !is_unfit(c.code) ? (tt_str){text.at + i, c.len} : TT_STR(TT_REPLACEMENT_TEXT));
        i += c.len;
    }
}

void tt_markup_short(tt_buf *buf, tt_str text, size_t most)
{
    size_t characters = 0;
    for (size_t i = 0; i < text.len && characters <= most; i++)
        characters += !continues(text.at[i]);
    if (characters <= most) {
        tt_markup_text(buf, text);
        return;
    }
    size_t kept = most ? most - 1 : 0, head = 0, tail = text.len;
    for (size_t left = kept - kept / 2; left; left -= !continues(text.at[head]))
        head++;
    for (size_t left = kept / 2; left; left -= !continues(text.at[tail]))
        tail--;
    tt_markup_text(buf, (tt_str){text.at, head});
    tt_markup(buf, "…");
    tt_markup_text(buf, (tt_str){text.at + tail, text.len - tail});
}
