/* If each node keeps only one successor, and each buffer is freed by one of its readers, the graph is a forest, and its
 * best order can be built outright: subtrees are merged as runs of nodes, each a hill and the valley after it (Liu;
 * Monma and Sidney). That forest allows every valid order and never has more live, so its peak is a bound. For a graph
 * that is a forest already, it is the answer. */
#include "analysis/schedule/stages.h"
#include "util/heap.h"

/* Nodes that stay together. It goes by the number of its last. */
typedef struct {
    int64_t rise, net;
    uint32_t first;
    uint32_t left, right; /* In a skew heap with the latest run on top. */
    /* Of the node itself: */
    uint32_t next;  /* In its run. */
    uint32_t below; /* The heap of the runs of its subtrees. */
    uint32_t rank;  /* Its place in the forest's best order. */
    uint32_t waits;
} run;

/* Runs that free memory go first, the lowest hill first; then the others, the longest descent first. */
static bool goes_before(const run *a, const run *b)
{
    if ((a->net < 0) != (b->net < 0))
        return a->net < 0;
    return a->net < 0 ? a->rise < b->rise : a->rise - a->net > b->rise - b->net;
}

static uint32_t merge(run *runs, uint32_t a, uint32_t b)
{
    uint32_t top, *link = &top;
    while (a != TT_NONE && b != TT_NONE) {
        uint32_t later = goes_before(&runs[a], &runs[b]) ? b : a;
        if (later != a)
            b = a;
        a = runs[later].right;
        runs[later].right = runs[later].left;
        *link = later;
        link = &runs[later].left;
    }
    *link = a == TT_NONE ? b : a;
    return top;
}

/* Of a node's successors and a buffer's readers, it keeps those that count in the best order. Gives the heap of all. */
static uint32_t gather_runs(const tt_part *part, run *runs)
{
    const tt_problem *p = &part->problem;
    uint32_t roots = TT_NONE;
    for (uint32_t v = 0; v < p->nodes; v++)
        runs[v] = (run){p->takes[v], p->keeps[v], v, TT_NONE, TT_NONE, TT_NONE, TT_NONE, 0, 0};
    for (uint32_t v = 0; v < p->nodes; v++) {
        run *own = &runs[v];
        TT_EACH (buffer, p->reads, v)
            own->net -= part->best.last[*buffer] == v ? p->size[*buffer] : 0;
        while (own->below != TT_NONE && !goes_before(&runs[own->below], own)) {
            run *joined = &runs[own->below];
            own->rise = TT_MAX(joined->rise, joined->net + own->rise);
            own->net += joined->net;
            joined->next = own->first;
            own->first = joined->first;
            own->below = merge(runs, joined->left, joined->right);
        }
        uint32_t parent = TT_NONE;
        TT_EACH (succ, p->succs, v)
            if (parent == TT_NONE || part->best.place[*succ] < part->best.place[parent])
                parent = *succ;
        uint32_t *heap = parent == TT_NONE ? &roots : &runs[parent].below;
        own->left = own->below;
        *heap = merge(runs, *heap, v);
    }
    return roots;
}

/* Each node runs as early in the forest's order as the graph's other edges allow. */
static bool follow_ranks(tt_part *part, run *runs)
{
    const tt_problem *p = &part->problem;
    tt_heap ready = {0};
    bool ok = true;
    for (uint32_t v = 0; v < p->nodes; v++)
        if (!(runs[v].waits = p->preds.first[v + 1] - p->preds.first[v]))
            ok = ok && tt_heap_push(&ready, (tt_heap_entry){.key = runs[v].rank, .index = v});
    for (uint32_t i = 0; ok && ready.len; i++) {
        uint32_t v = part->trial.order[i] = (uint32_t)ready.at[0].index;
        tt_heap_pop(&ready);
        TT_EACH (succ, p->succs, v)
            if (!--runs[*succ].waits)
                ok = ok && tt_heap_push(&ready, (tt_heap_entry){.key = runs[*succ].rank, .index = *succ});
    }
    free(ready.at);
    return ok;
}

void tt_solve_as_forest(tt_part *part, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    run *runs = calloc(p->nodes + 1, sizeof *runs);
    if (!tt_effort_allocated(effort, runs))
        return;
    int64_t rise = 0;
    uint32_t end = p->nodes;
    for (uint32_t top = gather_runs(part, runs); top != TT_NONE; top = merge(runs, runs[top].left, runs[top].right)) {
        rise = end == p->nodes ? runs[top].rise : TT_MAX(runs[top].rise, runs[top].net + rise);
        for (uint32_t v = runs[top].first; v != TT_NONE; v = runs[v].next)
            end--;
        for (uint32_t v = runs[top].first, rank = end; v != TT_NONE; v = runs[v].next)
            runs[v].rank = rank++;
    }
    part->floor = TT_MAX(part->floor, p->base + rise);
    if (tt_effort_allocated(effort, follow_ranks(part, runs))) {
        tt_lay_out(&part->trial, p);
        tt_offer_trial(part);
    }
    tt_spend(effort, 16 * tt_problem_size(p));
    free(runs);
}
