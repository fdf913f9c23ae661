#include "base/json_text.h"

#define EVERY_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Subtracting sets the top bit of a byte that is too small, and the mask rules out those that had it already. */
static bool word_needs_escape(uint64_t word)
{
    uint64_t control = word - EVERY_BYTE(' '), quote = (word ^ EVERY_BYTE('"')) - EVERY_BYTE(1),
             backslash = (word ^ EVERY_BYTE('\\')) - EVERY_BYTE(1);
    return (control | quote | backslash) & ~word & EVERY_BYTE(0x80);
}

static char *format_byte(char *to, unsigned char byte)
{
    static const char letters[256] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (letters[byte]) {
        *to++ = '\\';
        *to++ = letters[byte];
    } else if (byte < ' ') {
        to = mempcpy(to, "\\u00", 4);
        *to++ = (char)('0' + byte / 16);
        *to++ = "0123456789abcdef"[byte % 16];
    } else {
        *to++ = (char)byte;
    }
    return to;
}

char *tt_format_json_string(char *to, tt_str text)
{
    *to++ = '"';
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= text.len; i += sizeof word) {
        memcpy(&word, text.at + i, sizeof word);
        if (word_needs_escape(word))
            break;
        to = mempcpy(to, &word, sizeof word);
    }
    for (; i < text.len; i++)
        to = format_byte(to, (unsigned char)text.at[i]);
    *to++ = '"';
    return to;
}

void tt_json_quote(tt_buf *out, tt_str text)
{
    char *to = tt_buf_room(out, text.len * TT_JSON_ROOM_PER_BYTE + 2);
    if (to)
        out->len = (size_t)(tt_format_json_string(to, text) - out->at);
}
