#include "util/distinct.h"

#include "util/text.h"

static bool is_in_word(tt_str text, size_t at)
{
    return at < text.len && (tt_is_alphanumeric(text.at[at]) || text.at[at] & 0x80);
}

static bool is_mid_character(tt_str text, size_t at)
{
    return at < text.len && (text.at[at] & 0xc0) == 0x80;
}

static size_t common_length(tt_str a, tt_str b)
{
    size_t len = 0;
    while (len < a.len && len < b.len && a.at[len] == b.at[len])
        len++;
    return len;
}

/* How many of them, cut to `len` bytes, come before `start`; with `or_equal`, those that equal it too. */
static size_t count_before(const tt_str *sorted, size_t count, tt_str start, size_t len, bool or_equal)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = tt_str_compare((tt_str){sorted[middle].at, TT_MIN(sorted[middle].len, len)}, start);
        if (order < 0 || (or_equal && order == 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void tt_add_distinct_words(tt_buf *out, const tt_str *sorted, size_t count, size_t index)
{
    enum { MOST_WORDS = 16, MOST_BEFORE = 8, MOST_AFTER = 12 };
    tt_str own = sorted[index];
    for (size_t words = 0; count > 1 && words < MOST_WORDS; words++) {
        size_t parting = common_length(sorted[0], sorted[count - 1]), from = parting, to = parting;
        while (from && is_in_word(own, from - 1) && (parting - from < MOST_BEFORE || is_mid_character(own, from)))
            from--;
        while (is_in_word(own, to) && (to - parting < MOST_AFTER || is_mid_character(own, to)))
            to++;
        size_t shown = to == parting ? TT_MIN(to + 1, own.len) : to; /* It may part from them at a mark. */
        tt_buf_str(out, words ? TT_STR(",") : TT_STR(""));
        tt_buf_str(out, (tt_str){own.at + from, shown - from});
        tt_str start = {own.at, TT_MIN(to + 1, own.len)};
        size_t first = count_before(sorted, count, start, to + 1, false);
        count = count_before(sorted, count, start, to + 1, true) - first;
        sorted += first;
    }
}
