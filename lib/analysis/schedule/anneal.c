/* Simulated annealing, for graphs too tangled to solve. The peak alone is flat under almost every move, so the energy
 * is a soft maximum: the sum over all positions of exp(live / softness). A move slides a node along the order, pushing
 * ahead of it those that depend on it, and stops where the energy was least. */
#include <math.h>

#include "analysis/schedule/stages.h"

enum { MOST_PUSHED = 12, MOST_SWAPS = 512, STEPS = 64, NARROWEST = 64, FIRST_PASSES = 512 };

typedef struct {
    tt_part *part;
    const tt_problem *p;
    tt_layout *l;   /* Its peak is not kept up. */
    double *weight; /* By position. */
    double sharpness;
    int64_t top;
    uint32_t swaps[MOST_SWAPS];
    int64_t work;
} annealing;

static double weigh(const annealing *s, int64_t live)
{
    /* (1 + x/16)^16 stands for exp(x), at a fraction of the cost. */
    double w = 1 + (double)(live - s->top) * s->sharpness / 16;
    w = TT_MAX(w, 0);
    w = TT_MIN(w, 4);
    for (int i = 0; i < 4; i++)
        w *= w;
    return w;
}

/* Exchanges the nodes at `at` and after it. Gives the change of energy. */
static double exchange(annealing *s, uint32_t at)
{
    tt_layout *l = s->l;
    s->work += tt_exchange(l, s->p, at);
    double before = s->weight[at] + s->weight[at + 1];
    s->weight[at] = weigh(s, l->live[at]);
    s->weight[at + 1] = weigh(s, l->live[at + 1]);
    return s->weight[at] + s->weight[at + 1] - before;
}

static bool has_one_in(annealing *s, const tt_lists *lists, uint32_t node, uint32_t from, uint32_t to)
{
    s->work += 1 + lists->first[node + 1] - lists->first[node];
    TT_EACH (other, *lists, node)
        if (s->l->place[*other] >= from && s->l->place[*other] < to)
            return true;
    return false;
}

static void slide(annealing *s, double heat)
{
    uint64_t bits = tt_draw(s->part);
    bool forward = bits & 1;
    uint32_t reach = 2u << (bits >> 1) % 8, from = (uint32_t)((bits >> 32) * s->p->nodes >> 32), to = from + 1;
    /* A rise is allowed in proportion to the weight here, so that low stretches do not melt. */
    double least = -heat * (s->weight[from] + 1e-6) * log((double)((bits >> 8 & 0xffffff) + 1) / 0x1p24), change = 0;
    uint32_t count = 0, kept = 0;
    while (count < reach && to - from <= MOST_PUSHED && (forward ? to < s->p->nodes : from > 0)) {
        if (has_one_in(s, forward ? &s->p->preds : &s->p->succs, s->l->order[forward ? to : from - 1], from, to)) {
            to += forward;
            from -= !forward;
            continue;
        }
        for (uint32_t i = 0; i < to - from; i++) {
            s->swaps[count] = forward ? to - 1 - i : from - 1 + i;
            change += exchange(s, s->swaps[count++]);
        }
        from = forward ? from + 1 : from - 1;
        to = forward ? to + 1 : to - 1;
        if (change <= least) {
            least = change;
            kept = count;
        }
    }
    while (count > kept)
        exchange(s, s->swaps[--count]);
}

static void take_stock(annealing *s)
{
    tt_lay_out(s->l, s->p);
    tt_offer_trial(s->part);
    s->top = s->l->peak;
    for (uint32_t i = 0; i < s->p->nodes; i++)
        s->weight[i] = weigh(s, s->l->live[i]);
    s->work += 2 * tt_problem_size(s->p);
}

void tt_anneal(tt_part *part, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    annealing s = {.part = part, .p = p, .l = &part->trial, .weight = calloc(p->nodes + 1, sizeof *s.weight)};
    if (!tt_effort_allocated(effort, s.weight))
        return;
    tt_layout_copy(s.l, part->best.order, p);
    /* Softness falls from a share of the gap to a share of a typical output, weighed by its bytes. */
    double sum = 1, squares = 1;
    for (uint32_t v = 0; v < p->nodes; v++) {
        sum += (double)p->takes[v];
        squares += (double)p->takes[v] * (double)p->takes[v];
    }
    double gap = (double)(part->best.peak - part->floor), typical = TT_MIN(squares / sum, gap + 1);
    /* No one setting suits every graph, so each run draws its own. */
    uint64_t bits = tt_draw(part);
    double soft = TT_MAX(gap / 4, typical), hard = typical / (1 << bits % 4), fire = 0.004 * (1 << bits / 4 % 9);
    int64_t share = effort->left / STEPS + 1, stock_every = 32 * tt_problem_size(p);
    for (int step = 0; step < STEPS && !tt_is_solved(part) && tt_spend(effort, 0); step++) {
        double progress = (double)step / (STEPS - 1);
        s.sharpness = 1 / (soft * pow(hard / soft, progress));
        take_stock(&s);
        for (int64_t end = effort->left - share, stock_at = effort->left - stock_every;
             effort->left > end && tt_spend(effort, s.work + 8);) {
            s.work = 0;
            slide(&s, fire * (1 - progress));
            if (effort->left < stock_at) {
                stock_at = effort->left - stock_every;
                take_stock(&s);
            }
        }
    }
    take_stock(&s);
    free(s.weight);
}

/* A long graph has many peaks, and a run over all of them seldom leaves each at its best. */
void tt_anneal_windows(tt_part *part, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    int64_t passes = FIRST_PASSES;
    while (p->nodes > 2 * NARROWEST && !tt_is_solved(part) && tt_spend(effort, 2 * tt_problem_size(p))) {
        uint32_t drawn = (uint32_t)NARROWEST << tt_draw(part) % 3, width = TT_MIN(drawn, p->nodes / 2);
        uint32_t from = tt_around_peak(part, width);
        tt_part window = {.floor = part->floor, .draws = tt_draw(part)};
        if (tt_effort_allocated(effort, tt_problem_window(&window.problem, p, &part->best, from, from + width) &&
                                            tt_part_init(&window, 0))) {
            int64_t left = effort->left, share = TT_MIN(left, passes * tt_problem_size(&window.problem));
            effort->left = share;
            tt_anneal(&window, effort);
            effort->left += left - share;
            passes += window.best.peak < part->best.peak ? -(passes - FIRST_PASSES) / 4 : passes / 2;
            memcpy(part->trial.order, part->best.order, p->nodes * sizeof *part->best.order);
            for (uint32_t i = 0; i < width; i++)
                part->trial.order[from + i] = part->best.order[from + window.best.order[i]];
            tt_layout_copy(&part->best, part->trial.order, p);
        }
        tt_part_free(&window);
    }
}
