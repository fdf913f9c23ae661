#include "util/utf8.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "util/error.h"

/* The length of the character at `at`, or 0 if it is invalid. */
static size_t character_length(const unsigned char *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0x80)
        return 1;
    size_t len = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || len > left)
        return 0;
    uint32_t code = at[0] & (0x7fu >> len);
    for (size_t i = 1; i < len; i++) {
        if (at[i] >> 6 != 2)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code >= least[len] && code <= 0x10ffff && code >> 11 != 0x1b ? len : 0;
}

bool tt_utf8_valid(tt_str text)
{
    size_t at = 0;
    while (at + 8 <= text.len && !(tt_load64(text.at + at) & 0x8080808080808080u))
        at += 8;
    for (size_t len; at < text.len; at += len)
        if (!(len = character_length((const unsigned char *)text.at + at, text.len - at)))
            return false;
    return true;
}

void tt_utf8_repair(tt_buf *out, tt_str text)
{
    for (size_t at = 0; at < text.len;) {
        size_t len = character_length((const unsigned char *)text.at + at, text.len - at);
        tt_buf_str(out, len ? (tt_str){text.at + at, len} : TT_STR("\xef\xbf\xbd"));
        at += len ? len : 1;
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
    if (!loaded && errno != ENOMEM)
        loaded = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
    if (!loaded)
        is_absent = errno != ENOMEM;
    else if (!atomic_compare_exchange_strong(&kept, &none, loaded))
        freelocale(loaded);
    return kept;
}
