#include <tracetool/suggest.h>

#include "base/vec.h"
#include "util/text.h"

enum { LONGEST = 64, UNLIKE = 2 * LONGEST };

static bool same_letter(char a, char b)
{
    return a == b || ((a ^ b) == 0x20 && tt_is_letter(a));
}

/* How many letters must be added, dropped, changed or swapped with a neighbour, whatever their case. */
static size_t edits_between(tt_str a, tt_str b)
{
    uint8_t edits[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            int least = (int)(i + j);
            if (i && j)
                least = TT_MIN(TT_MIN(edits[i - 1][j], edits[i][j - 1]) + 1,
                               edits[i - 1][j - 1] + !same_letter(a.at[i - 1], b.at[j - 1]));
            if (i > 1 && j > 1 && same_letter(a.at[i - 1], b.at[j - 2]) && same_letter(a.at[i - 2], b.at[j - 1]))
                least = TT_MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)least;
        }
    }
    return edits[a.len][b.len];
}

static size_t distance(const char *typed, const char *name)
{
    tt_str a = tt_cstr(typed), b = tt_cstr(name);
    if (a.len > LONGEST || b.len > LONGEST)
        return UNLIKE;
    size_t edits = edits_between(a, b), shorter = TT_MIN(a.len, b.len);
    bool abbreviated = shorter >= 2 && (tt_str_starts(b, a) || tt_str_starts(a, b));
    return abbreviated || edits <= (shorter + 1) / 3 ? edits : UNLIKE;
}

const char *tt_suggest(const char *typed, const char *candidate, const char *best)
{
    return distance(typed, candidate) < (best ? distance(typed, best) : UNLIKE) ? candidate : best;
}
