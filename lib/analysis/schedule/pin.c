/* Builds an order from cuts: the node that needs most is pinned where least is live around it, which divides the others
 * into those before and those after; then each side is treated the same. One such move can carry a whole optimizer into
 * the backward pass, which no moving of single nodes finds. */
#include "analysis/schedule/stages.h"

typedef struct {
    tt_part *part;
    unsigned tries;
    uint8_t *chosen;    /* The sides of the best pin so far. */
    uint32_t *tried_in; /* By node: the number of the last pin that it was weighed for. */
    uint32_t *moved;
    uint32_t pins;
    tt_pairs stretches; /* Of positions, still to do. */
} pinning;

/* Of the untried nodes above `level`, the highest, or the one with the highest known cut. */
static uint32_t next_candidate(const pinning *s, tt_pair stretch, int64_t level, bool by_cut)
{
    const tt_layout *l = &s->part->trial;
    uint32_t node = TT_NONE;
    int64_t most = INT64_MIN;
    for (uint32_t i = stretch.from; i < stretch.to; i++) {
        int64_t promise = by_cut ? s->part->least[l->order[i]] : l->live[i];
        if (l->live[i] > level && s->tried_in[l->order[i]] != s->pins && promise > most) {
            most = promise;
            node = l->order[i];
        }
    }
    return node;
}

static uint32_t choose(pinning *s, tt_pair stretch, tt_effort *effort)
{
    tt_part *part = s->part;
    uint32_t nodes = part->problem.nodes, pin = TT_NONE;
    int64_t most = -1;
    s->pins++;
    for (unsigned try = 0; try < s->tries; try++) {
        uint32_t node = next_candidate(s, stretch, TT_MAX(most, part->floor), try == 1);
        if (node == TT_NONE || !tt_spend(effort, nodes))
            break;
        s->tried_in[node] = s->pins;
        for (uint32_t i = 0; i < nodes; i++)
            part->sides[part->trial.order[i]] = i < stretch.from ? TT_BEFORE : i < stretch.to ? TT_EITHER : TT_AFTER;
        int64_t live = tt_cut_at(part->cutter, node, part->sides, effort);
        if (live > most) {
            most = live;
            pin = node;
            memcpy(s->chosen, part->sides, nodes);
        }
    }
    return pin;
}

/* Each side keeps its own order. Gives the pin's position. */
static uint32_t divide(pinning *s, tt_pair stretch, uint32_t pin)
{
    uint32_t *order = s->part->trial.order, at = stretch.from, later = 0;
    for (uint32_t i = stretch.from; i < stretch.to; i++)
        if (s->chosen[order[i]] == TT_BEFORE)
            order[at++] = order[i];
        else if (order[i] != pin)
            s->moved[later++] = order[i];
    order[at] = pin;
    memcpy(order + at + 1, s->moved, later * sizeof *order);
    tt_lay_out(&s->part->trial, &s->part->problem);
    return at;
}

/* The stretch with the peak goes first, so that the work pays even if it is cut short. */
static tt_pair take_stretch(pinning *s)
{
    tt_pair *last = &s->stretches.at[--s->stretches.len], taken = *last;
    uint32_t peak_at = s->part->trial.peak_at;
    for (tt_pair *stretch = s->stretches.at; stretch < last; stretch++)
        if (stretch->from <= peak_at && peak_at < stretch->to) {
            taken = *stretch;
            *stretch = *last;
            break;
        }
    return taken;
}

void tt_pin_bottlenecks(tt_part *part, unsigned tries, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    pinning s = {.part = part,
                 .tries = tries,
                 .chosen = calloc(p->nodes + 1, 1),
                 .tried_in = calloc(p->nodes + 1, sizeof *s.tried_in),
                 .moved = calloc(p->nodes + 1, sizeof *s.moved)};
    bool ok = s.chosen && s.tried_in && s.moved && TT_PUSH(s.stretches, (tt_pair){0, p->nodes});
    tt_layout_copy(&part->trial, part->best.order, p);
    while (ok && s.stretches.len && !tt_is_solved(part) && tt_spend(effort, (int64_t)s.stretches.len)) {
        tt_pair stretch = take_stretch(&s);
        uint32_t pin = choose(&s, stretch, effort);
        if (pin == TT_NONE)
            continue;
        uint32_t at = divide(&s, stretch, pin);
        tt_spend(effort, 2 * tt_problem_size(p));
        tt_offer_trial(part);
        if (part->trial.live[at] >= part->best.peak && part->trial.peak > part->best.peak)
            break; /* The pins so far allow nothing better. */
        ok = TT_PUSH(s.stretches, (tt_pair){stretch.from, at}) && TT_PUSH(s.stretches, (tt_pair){at + 1, stretch.to});
    }
    tt_effort_allocated(effort, ok);
    free(s.chosen);
    free(s.tried_in);
    free(s.moved);
    free(s.stretches.at);
}
