#include "views/report/prose.h"

#include "output/glyph.h"

void tt_add_wrapped(tt_buf *out, size_t width, const char *lead, tt_str text)
{
    size_t indent = strlen(lead), used = indent, room = width > 2 * indent ? width - indent : SIZE_MAX;
    tt_buf_str(out, tt_cstr(lead));
    for (size_t from = 0, to = 0; from < text.len; from = ++to) {
        while (to < text.len && text.at[to] != ' ')
            to++;
        tt_str word = {text.at + from, to - from};
        size_t whole = tt_shown_width(word), shown = TT_MIN(whole, room);
        if (used > indent && used - indent + 1 + shown > room) {
            tt_buf_printf(out, "\n%*s", (int)indent, "");
            used = indent;
        } else if (used > indent) {
            tt_buf_byte(out, ' ');
            used++;
        }
        tt_show(out, word, whole, shown);
        used += shown;
    }
    tt_buf_byte(out, '\n');
}

void tt_add_sentence(tt_buf *out, size_t width, const char *text)
{
    tt_buf sentence = {0};
    tt_buf_printf(&sentence, "%s.", text);
    if (!sentence.failed && *text >= 'a' && *text <= 'z')
        sentence.at[0] = (char)(*text - 'a' + 'A');
    tt_add_wrapped(out, width, "", tt_buf_view(&sentence));
    out->failed |= sentence.failed;
    free(sentence.at);
}
