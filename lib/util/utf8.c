#include "util/utf8.h"

#include <errno.h>
#include <stdatomic.h>
#include <utf8proc.h>

#include "base/bytes.h"
#include "util/error.h"

tt_character tt_utf8_decode(const char *at, const char *end)
{
    int32_t code;
    utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)at, end - at, &code);
    if (len <= 0)
        return (tt_character){.code = TT_REPLACEMENT_CHARACTER, .len = 1};
    return (tt_character){.code = (uint32_t)code, .len = (uint32_t)len, .is_valid = true};
}

bool tt_utf8_valid(tt_str text)
{
    for (size_t at = 0; at < text.len;) {
        if (at + 8 <= text.len && !(tt_load64(text.at + at) & 0x8080808080808080u)) { /* Eight bytes of ASCII. */
            at += 8;
            continue;
        }
        tt_character c = tt_utf8_decode(text.at + at, text.at + text.len);
        if (!c.is_valid)
            return false;
        at += c.len;
    }
    return true;
}

void tt_utf8_repair(tt_buf *out, tt_str text)
{
    for (size_t at = 0; at < text.len;) {
        tt_character c = tt_utf8_decode(text.at + at, text.at + text.len);
        tt_buf_str(out, c.is_valid ? (tt_str){text.at + at, c.len} : TT_STR(TT_REPLACEMENT_TEXT));
        at += c.len;
    }
}

locale_t tt_utf8_locale(void)
{
    static _Atomic(locale_t) kept;
    static atomic_bool is_absent;
    if (kept || is_absent)
        return kept;
    errno = 0;
    locale_t loaded = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), none = (locale_t)0;
    if (!loaded)
        is_absent = errno != ENOMEM;
    else if (!atomic_compare_exchange_strong(&kept, &none, loaded))
        freelocale(loaded);
    return kept;
}
