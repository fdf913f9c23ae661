/* A search leaves nodes wherever they do no harm. This takes them back towards the given order as far as the peak
 * allows, so that the moves which matter stand out. */
#include "analysis/schedule/search.h"

enum { EFFORT = 1 << 24, MOST_LOSS = 256 };

typedef struct {
    const tt_problem *p;
    tt_layout *l;
    int64_t left;
} tidying;

static bool leads_to(tidying *s, uint32_t from, uint32_t to)
{
    s->left -= s->p->preds.first[to + 1] - s->p->preds.first[to];
    TT_EACH (pred, s->p->preds, to)
        if (*pred == from)
            return true;
    return false;
}

/* Slides a node to where the fewest pairs are out of the given order. Whether it moved. */
static bool slide(tidying *s, uint32_t start, bool forward)
{
    tt_layout *l = s->l;
    uint32_t at = start, best_at = start;
    for (int64_t gain = 0, best = 0; gain > best - MOST_LOSS && (forward ? at + 1 < s->p->nodes : at > 0);) {
        uint32_t pair = forward ? at : at - 1, first = l->order[pair], second = l->order[pair + 1];
        if (first < second && leads_to(s, first, second))
            break;
        s->left -= tt_exchange(l, s->p, pair);
        at = forward ? at + 1 : at - 1;
        if (TT_MAX(l->live[pair], l->live[pair + 1]) > l->peak)
            break;
        gain += first > second ? 1 : -1;
        if (gain > best) {
            best = gain;
            best_at = at;
        }
    }
    while (at != best_at)
        s->left -= tt_exchange(l, s->p, forward ? --at : at++);
    return at != start;
}

void tt_tidy_order(tt_layout *l, const tt_problem *p)
{
    tidying s = {p, l, EFFORT};
    for (bool moved = true; moved && s.left > 0; s.left -= p->nodes) {
        moved = false;
        for (uint32_t i = p->nodes, least = TT_NONE; s.left > 0 && i--;) {
            uint32_t v = l->order[i];
            moved |= v > least && slide(&s, i, true);
            least = TT_MIN(least, v);
        }
        for (uint32_t i = 0, most = 0; s.left > 0 && i < p->nodes; i++) {
            uint32_t v = l->order[i];
            moved |= v < most && slide(&s, i, false);
            most = TT_MAX(most, v);
        }
    }
    tt_lay_out(l, p);
}
