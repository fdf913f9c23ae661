#include "output/cuts.h"

#include "output/glyph.h"
#include "util/arrays.h"
#include "util/distinct.h"

typedef struct {
    tt_str whole;
    uint32_t id, cut;
} entry;

typedef struct {
    TT_VEC(entry) entries;
    TT_VEC(tt_str) alike;
    tt_buf text, mark;
} scratch;

bool tt_cuts_add(tt_cuts *cuts, tt_str text)
{
    return tt_intern(&cuts->wholes, text) != TT_NONE;
}

static int by_cut(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    return x->cut != y->cut ? TT_ORDER(x->cut, y->cut) : tt_str_compare(x->whole, y->whole);
}

static bool keep(tt_cuts *cuts, const scratch *s, uint32_t id)
{
    cuts->shown.at[id] = s->text.failed || s->mark.failed ? TT_NONE : tt_intern(&cuts->texts, tt_buf_view(&s->text));
    return cuts->shown.at[id] != TT_NONE;
}

static bool cut_plainly(tt_cuts *cuts, scratch *s)
{
    for (uint32_t id = 0; id < cuts->wholes.items.len; id++) {
        tt_str whole = tt_intern_get(&cuts->wholes, id);
        s->text.len = 0;
        tt_show(&s->text, whole, tt_shown_width(whole), cuts->limit);
        if (!keep(cuts, s, id) || !TT_PUSH(s->entries, (entry){whole, id, cuts->shown.at[id]}))
            return false;
    }
    TT_SORT(s->entries, by_cut);
    return true;
}

/* It ends in the words that tell it from the others; or, if there is no room for those, in a number. */
static bool cut_distinctly(tt_cuts *cuts, scratch *s, size_t index, const entry *it)
{
    s->mark.len = s->text.len = 0;
    tt_buf_byte(&s->mark, '[');
    tt_add_distinct_words(&s->mark, s->alike.at, s->alike.len, index);
    tt_buf_byte(&s->mark, ']');
    if (tt_shown_width(tt_buf_view(&s->mark)) > cuts->limit / 2) {
        s->mark.len = 0;
        tt_buf_printf(&s->mark, "~%zu", (size_t)(it - s->entries.at) + 1);
    }
    size_t width = tt_shown_width(tt_buf_view(&s->mark));
    if (width >= cuts->limit)
        return !s->mark.failed;
    tt_show(&s->text, it->whole, tt_shown_width(it->whole), cuts->limit - width);
    tt_show(&s->text, tt_buf_view(&s->mark), width, width);
    return keep(cuts, s, it->id);
}

static bool tell_apart(tt_cuts *cuts, scratch *s)
{
    for (size_t first = 0; first < s->entries.len; first += s->alike.len) {
        const entry *group = s->entries.at + first;
        s->alike.len = 0;
        for (const entry *it = group; it < TT_END(s->entries) && it->cut == group->cut; it++)
            if (!TT_PUSH(s->alike, it->whole))
                return false;
        for (size_t i = 0; s->alike.len > 1 && i < s->alike.len; i++)
            if (!cut_distinctly(cuts, s, i, group + i))
                return false;
    }
    return true;
}

bool tt_cuts_settle(tt_cuts *cuts)
{
    scratch s = {0};
    bool ok = TT_EXTEND(cuts->shown, cuts->wholes.items.len) && cut_plainly(cuts, &s) && tell_apart(cuts, &s);
    TT_FREE_EACH(s.entries.at, s.alike.at, s.text.at, s.mark.at);
    return ok;
}

void tt_cuts_show(const tt_cuts *cuts, tt_buf *out, tt_str text)
{
    tt_buf_str(out, tt_intern_get(&cuts->texts, cuts->shown.at[tt_intern_find(&cuts->wholes, text)]));
}

void tt_cuts_free(tt_cuts *cuts)
{
    tt_interner_free(&cuts->wholes);
    tt_interner_free(&cuts->texts);
    free(cuts->shown.at);
}
