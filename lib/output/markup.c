#include "output/markup.h"

#include "util/utf8.h"

static bool continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The length of the character here if it cannot be shown, or else 0. The text is valid UTF-8. */
static size_t unfit_length(const unsigned char *at)
{
    if (at[0] == 0xc2 && at[1] < 0xa0)
        return 2;
    if (at[0] >> 4 != 0xe)
        return 0;
    unsigned code = (at[0] & 15u) << 12 | (at[1] & 63u) << 6 | (at[2] & 63u);
    return code >= 0xfffe || (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? 3 : 0;
}

static void add_valid(tt_buf *buf, tt_str text)
{
    enum { CONTROL_PICTURES = 0x2400, DELETE_PICTURE = 0x2421 };
    static const char *const entities[] = {
        ['"'] = "&quot;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;"};
    for (size_t i = 0; i < text.len; i++) {
        const unsigned char *at = (const unsigned char *)text.at + i;
        size_t unfit = unfit_length(at);
        char picture[4];
        if (unfit) {
            tt_markup(buf, "\xef\xbf\xbd");
            i += unfit - 1;
        } else if ((*at < ' ' && *at != '\t') || *at == 0x7f) {
            tt_buf_add(buf, picture, tt_utf8_encode(*at == 0x7f ? DELETE_PICTURE : CONTROL_PICTURES + *at, picture));
        } else if (*at < TT_COUNT(entities) && entities[*at]) {
            tt_markup(buf, entities[*at]);
        } else {
            tt_buf_byte(buf, *at);
        }
    }
}

void tt_markup_text(tt_buf *buf, tt_str text)
{
    if (tt_utf8_valid(text)) {
        add_valid(buf, text);
        return;
    }
    tt_buf repaired = {0}; /* Names are valid already, but a path need not be. */
    tt_utf8_repair(&repaired, text);
    if (!repaired.failed)
        add_valid(buf, tt_buf_view(&repaired));
    buf->failed |= repaired.failed;
    free(repaired.at);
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
