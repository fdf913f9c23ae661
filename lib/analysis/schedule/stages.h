/* The stages of the search. Each works on one part until its effort is spent, and leaves a valid order and a true
 * bound. */
#ifndef TT_SCHEDULE_STAGES_H
#define TT_SCHEDULE_STAGES_H

#include "analysis/schedule/cut.h"

/* What states of the exact search are known to need. It forgets some once it is full. Zero-initialised means empty. */
typedef struct {
    struct tt_memo_entry *at;
    size_t cap, stored;
} tt_state_memo;

/* A stretch of the graph that every valid order runs in one piece. */
typedef struct {
    tt_problem problem;
    tt_layout best, trial;
    int64_t floor; /* No order of the whole graph has a lower peak, so there is no gain in going below it. */
    tt_cutter *cutter;
    uint8_t *sides;    /* By node: a tt_cut_side, for the cutter. */
    int64_t *least;    /* By node: its own cut, or -1 until that is known. */
    uint64_t name;     /* Tells its states from those of other parts in the memo. */
    uint64_t draws;    /* Random numbers taken. */
    bool is_peeled[2]; /* Whether peeling has finished from the end [0], and from the start [1]. */
    unsigned round;
} tt_part;

/* Takes `part->problem` as it is. False when memory runs out; free it either way. */
bool tt_part_init(tt_part *part, uint64_t name);
void tt_part_free(tt_part *part);

static inline bool tt_is_solved(const tt_part *part)
{
    return part->best.peak <= part->floor;
}

static inline uint64_t tt_draw(tt_part *part)
{
    return tt_splitmix64(part->draws++);
}

/* The start of a window that has the peak somewhere in its middle half. */
static inline uint32_t tt_around_peak(tt_part *part, uint32_t width)
{
    uint32_t at = part->best.peak_at, lead = width / 4 + (uint32_t)(tt_draw(part) % (width / 2 + 1));
    return TT_MIN(at - TT_MIN(at, lead), part->problem.nodes - width);
}

/* Makes `trial`, which is laid out, the best order unless it is worse. */
static inline void tt_offer_trial(tt_part *part)
{
    if (part->trial.peak <= part->best.peak)
        tt_layout_copy(&part->best, part->trial.order, &part->problem);
}

/* bound.c. The first needs no effort: a node's own inputs and outputs, and what is left at the end. */
int64_t tt_plain_bound(const tt_problem *problem);
void tt_bound_by_nodes(tt_part *part, tt_effort *effort);
/* True if it came to the end, and then `trial` is the order in which it took the nodes. */
bool tt_bound_by_peeling(tt_part *part, bool from_start, tt_effort *effort);

/* exact.c. Looks for an order that stays within `limit`, trying nodes in the order of `guide`. It lowers the best peak
 * to that or raises the floor above it, and is false if the effort ran out first. */
bool tt_probe(tt_part *part, const tt_layout *guide, int64_t limit, tt_state_memo *memo, tt_effort *effort);
/* Runs tt_probe on ever wider windows around the peak. */
void tt_probe_windows(tt_part *part, tt_state_memo *memo, tt_effort *effort);

/* pin.c. `tries` is how many nodes are weighed for each pin. */
void tt_pin_bottlenecks(tt_part *part, unsigned tries, tt_effort *effort);

/* forest.c. It takes a few passes, whatever effort is left. */
void tt_solve_as_forest(tt_part *part, tt_effort *effort);

/* anneal.c */
void tt_anneal(tt_part *part, tt_effort *effort);
void tt_anneal_windows(tt_part *part, tt_effort *effort);

#endif
