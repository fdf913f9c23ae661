/* The question that the search answers, with names, views and devices gone: which order of a DAG has the least peak?
 *
 * The nodes that have run form a set that is closed under `preds`, and the level of memory depends on that set alone:
 * `base`, plus what its nodes keep, less each buffer whose readers are all in it. That function is submodular, which
 * the cuts and the rule for forced moves rest on. */
#ifndef TT_SCHEDULE_PROBLEM_H
#define TT_SCHEDULE_PROBLEM_H

#include "base/vec.h"

typedef struct {
    uint32_t from, to;
} tt_pair;

typedef TT_VEC(tt_pair) tt_pairs;

/* A list of numbers for each number. */
typedef struct {
    uint32_t *first, *at;
} tt_lists;

#define TT_EACH(item, lists, index)                                                                                  \
    for (const uint32_t *item = (lists).at + (lists).first[index]; /* NOLINT(bugprone-macro-parentheses): a name. */ \
         (item) < (lists).at + (lists).first[(index) + 1]; (item)++)

/* Lists each `to` once under its `from`, or the other way round. False when memory runs out; free it either way. */
bool tt_lists_of(tt_lists *lists, size_t count, const tt_pairs *pairs, size_t range, bool reversed);
void tt_lists_free(tt_lists *lists);

/* Nodes are numbered in a valid order. */
typedef struct {
    uint32_t nodes, buffers;
    int64_t base;   /* Live before the first node. */
    int64_t *takes; /* By node: the bytes that it adds while it runs. */
    int64_t *keeps; /* By node: the part of `takes` that outlasts it. */
    uint32_t *id;   /* By node: its number in the problem that this one was first cut from. */
    int64_t *size;  /* By buffer. Only those that are read and then freed are buffers here. */
    tt_lists preds, succs, reads, readers;
} tt_problem;

/* These are false when memory runs out. Free the problem either way. */
bool tt_problem_init(tt_problem *problem, uint32_t nodes, size_t most_buffers);
/* `edges` lead from a node to a later one, and `reads` from a node to a buffer. */
bool tt_problem_link(tt_problem *problem, const tt_pairs *edges, const tt_pairs *reads);
void tt_problem_free(tt_problem *problem);

/* The cost of one pass over it, in units of effort. */
static inline int64_t tt_problem_size(const tt_problem *p)
{
    return 1 + (int64_t)p->nodes + p->preds.first[p->nodes] + p->reads.first[p->nodes];
}

/* An order, and what follows from it. */
typedef struct {
    uint32_t *order; /* By position: the node. */
    int64_t *live;   /* By position: the bytes live while that node runs. */
    uint32_t *place; /* By node: its position. */
    uint32_t *last;  /* By buffer: its last reader. */
    int64_t peak;
    uint32_t peak_at;
} tt_layout;

/* Of the nodes by their numbers. False when memory runs out; free it either way. */
bool tt_layout_init(tt_layout *layout, const tt_problem *problem);
/* Works out the rest from `order`. */
void tt_lay_out(tt_layout *layout, const tt_problem *problem);
void tt_layout_copy(tt_layout *to, const uint32_t *order, const tt_problem *problem);
void tt_layout_free(tt_layout *layout);

/* Swaps the node at `at` with the next, and keeps up all but the peak. Gives the work done. */
static inline int64_t tt_exchange(tt_layout *l, const tt_problem *p, uint32_t at)
{
    uint32_t first = l->order[at], second = l->order[at + 1];
    int64_t level = l->live[at] - p->takes[first];
    l->live[at] = level + p->takes[second];
    TT_EACH (buffer, p->reads, first)
        l->last[*buffer] = l->last[*buffer] == second ? first : l->last[*buffer];
    TT_EACH (buffer, p->reads, second)
        level -= l->last[*buffer] == second ? p->size[*buffer] : 0;
    l->live[at + 1] = level + p->keeps[second] + p->takes[first];
    l->order[at] = second;
    l->order[at + 1] = first;
    l->place[second] = at;
    l->place[first] = at + 1;
    return 2 + p->reads.first[first + 1] - p->reads.first[first] + p->reads.first[second + 1] - p->reads.first[second];
}

/* The problem of ordering positions `from` up to `to`, with the rest left alone. Its node 0 is the one at `from`. */
bool tt_problem_window(tt_problem *window, const tt_problem *problem, const tt_layout *layout, uint32_t from,
                       uint32_t to);

#endif
