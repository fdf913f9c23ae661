/* Depth-first search over the sets of nodes that have run. A set that cannot be finished within the limit is remembered
 * with what it needs at least, which holds for every later limit too. */
#include "analysis/schedule/stages.h"

enum { FIRST_ENTRIES = 1 << 8, MOST_ENTRIES = 1 << 22, WAYS = 4, FIRST_WINDOW = 8 };

/* A set is known by 128 bits, the exclusive or of random ones for its nodes. */
typedef struct {
    uint64_t low, high;
} key;

struct tt_memo_entry {
    key key;
    int64_t needs; /* 0 in an empty entry. */
};

static struct tt_memo_entry *entry_for(const tt_state_memo *memo, key k)
{
    struct tt_memo_entry *ways = &memo->at[k.low & (memo->cap - WAYS)];
    for (size_t i = 0; i < WAYS; i++)
        if (!ways[i].needs || (ways[i].key.low == k.low && ways[i].key.high == k.high))
            return &ways[i];
    return &ways[(k.high + memo->stored) % WAYS];
}

static int64_t recall(const tt_state_memo *memo, key k)
{
    const struct tt_memo_entry *entry = memo->cap ? entry_for(memo, k) : NULL;
    return entry && entry->key.low == k.low && entry->key.high == k.high ? entry->needs : 0;
}

/* Without memory to grow, it only forgets sooner. */
static void remember(tt_state_memo *memo, key k, int64_t needs)
{
    if (memo->stored++ == memo->cap / 2 && memo->cap < MOST_ENTRIES) {
        tt_state_memo grown = {.cap = memo->cap ? 4 * memo->cap : FIRST_ENTRIES, .stored = memo->stored};
        grown.at = calloc(grown.cap, sizeof *grown.at);
        if (grown.at) {
            for (size_t i = 0; i < memo->cap; i++)
                if (memo->at[i].needs)
                    *entry_for(&grown, memo->at[i].key) = memo->at[i];
            free(memo->at);
            *memo = grown;
        }
    }
    if (memo->cap)
        *entry_for(memo, k) = (struct tt_memo_entry){k, needs};
}

typedef struct {
    uint32_t node; /* The one being tried. */
    bool is_forced;
    int64_t needs; /* The least that any tried so far needs. */
} frame;

typedef struct {
    key key;
    int64_t frees;  /* If it ran now. */
    uint32_t waits; /* Predecessors that have not run. */
} node_state;

typedef struct {
    uint32_t count, mixed; /* Of the readers that have not run. With one left, their exclusive or names it. */
} buffer_state;

typedef struct {
    tt_problem p;
    node_state *nodes;
    buffer_state *buffers;
    uint64_t *ready;
    frame *frames;
    key key;
    int64_t level, limit, work;
} walk;

static void flip(walk *w, uint32_t v)
{
    w->ready[v / 64] ^= UINT64_C(1) << v % 64;
}

static uint32_t next_ready(walk *w, uint32_t from)
{
    uint32_t word = from / 64;
    uint64_t bits = w->ready[word] & UINT64_MAX << from % 64;
    for (w->work++; !bits && word < w->p.nodes / 64; w->work += word % 4 == 0)
        bits = w->ready[++word];
    return bits ? word * 64 + (uint32_t)__builtin_ctzll(bits) : TT_NONE;
}

static void toggle(walk *w, uint32_t v)
{
    flip(w, v);
    w->key = (key){w->key.low ^ w->nodes[v].key.low, w->key.high ^ w->nodes[v].key.high};
    w->work += 8 + w->p.succs.first[v + 1] - w->p.succs.first[v] + w->p.reads.first[v + 1] - w->p.reads.first[v];
}

static void run(walk *w, uint32_t v)
{
    toggle(w, v);
    w->level += w->p.keeps[v] - w->nodes[v].frees;
    TT_EACH (succ, w->p.succs, v)
        if (!--w->nodes[*succ].waits)
            flip(w, *succ);
    TT_EACH (index, w->p.reads, v) {
        buffer_state *buffer = &w->buffers[*index];
        buffer->mixed ^= v;
        if (--buffer->count == 1)
            w->nodes[buffer->mixed].frees += w->p.size[*index];
    }
}

static void undo(walk *w, uint32_t v)
{
    TT_EACH (index, w->p.reads, v) {
        buffer_state *buffer = &w->buffers[*index];
        if (buffer->count++ == 1)
            w->nodes[buffer->mixed].frees -= w->p.size[*index];
        buffer->mixed ^= v;
    }
    TT_EACH (succ, w->p.succs, v)
        if (!w->nodes[*succ].waits++)
            flip(w, *succ);
    w->level -= w->p.keeps[v] - w->nodes[v].frees;
    toggle(w, v);
}

/* A node that fits and frees as much as it keeps is never worse now than later: it would only free more then, so every
 * level in between is no higher with it done. Nothing else needs trying. */
static uint32_t forced_move(walk *w)
{
    uint32_t v = next_ready(w, 0);
    while (v != TT_NONE && (w->p.keeps[v] > w->nodes[v].frees || w->level + w->p.takes[v] > w->limit))
        v = next_ready(w, v + 1);
    return v;
}

static uint32_t next_move(walk *w, frame *f, uint32_t from)
{
    uint32_t v = next_ready(w, from);
    for (; v != TT_NONE && w->level + w->p.takes[v] > w->limit; v = next_ready(w, v + 1))
        f->needs = TT_MIN(f->needs, w->level + w->p.takes[v]);
    return v;
}

enum { FOUND = 0, GAVE_UP = -1 };

/* Gives one of those two, or else what every order needs, which is above the limit. */
static int64_t descend(walk *w, tt_state_memo *memo, tt_effort *effort)
{
    for (frame *f = w->frames; f < w->frames + w->p.nodes; f++) {
        int64_t needs = recall(memo, w->key);
        if (needs > w->limit) {
            *f = (frame){.node = TT_NONE, .needs = needs};
        } else {
            *f = (frame){forced_move(w), true, INT64_MAX};
            if (f->node == TT_NONE) {
                f->is_forced = false;
                f->node = next_move(w, f, 0);
            }
        }
        while (f->node == TT_NONE) {
            needs = f->needs;
            remember(memo, w->key, needs);
            if (f == w->frames)
                return needs;
            undo(w, (--f)->node);
            f->needs = TT_MIN(f->needs, needs);
            f->node = f->is_forced ? TT_NONE : next_move(w, f, f->node + 1);
        }
        run(w, f->node);
        if (!tt_spend(effort, w->work + 16))
            return GAVE_UP;
        w->work = 0;
    }
    return FOUND;
}

static bool prepare(walk *w, uint64_t name)
{
    const tt_problem *p = &w->p;
    w->nodes = calloc(p->nodes + 1, sizeof *w->nodes);
    w->buffers = calloc(p->buffers + 1, sizeof *w->buffers);
    w->ready = calloc(p->nodes / 64 + 1, sizeof *w->ready);
    w->frames = calloc(p->nodes + 1, sizeof *w->frames);
    if (!w->nodes || !w->buffers || !w->ready || !w->frames)
        return false;
    w->level = p->base;
    w->key = (key){tt_splitmix64(name ^ UINT64_C(1) << 62), tt_splitmix64(name ^ UINT64_C(1) << 61)};
    for (uint32_t v = 0; v < p->nodes; v++) {
        w->nodes[v].key = (key){tt_splitmix64(2 * (uint64_t)p->id[v]), tt_splitmix64(2 * (uint64_t)p->id[v] + 1)};
        w->nodes[v].waits = p->preds.first[v + 1] - p->preds.first[v];
        if (!w->nodes[v].waits)
            flip(w, v);
    }
    for (uint32_t b = 0; b < p->buffers; b++) {
        TT_EACH (reader, p->readers, b)
            w->buffers[b] = (buffer_state){w->buffers[b].count + 1, w->buffers[b].mixed ^ *reader};
        if (w->buffers[b].count == 1)
            w->nodes[w->buffers[b].mixed].frees += p->size[b];
    }
    return true;
}

/* Reorders a stretch of the guide, and offers the result. Gives what descend does. */
static int64_t search(tt_part *part, const tt_layout *guide, tt_pair stretch, uint64_t name, int64_t limit,
                      tt_state_memo *memo, tt_effort *effort)
{
    walk w = {.limit = limit};
    int64_t outcome = GAVE_UP;
    if (tt_effort_allocated(effort, tt_problem_window(&w.p, &part->problem, guide, stretch.from, stretch.to) &&
                                        prepare(&w, name)) &&
        tt_spend(effort, 4 * tt_problem_size(&w.p)))
        outcome = descend(&w, memo, effort);
    if (outcome == FOUND) {
        for (uint32_t i = 0; i < w.p.nodes; i++)
            w.frames[i].node = guide->order[stretch.from + w.frames[i].node];
        memmove(part->trial.order, guide->order, part->problem.nodes * sizeof *guide->order);
        for (uint32_t i = 0; i < w.p.nodes; i++)
            part->trial.order[stretch.from + i] = w.frames[i].node;
        tt_lay_out(&part->trial, &part->problem);
        tt_offer_trial(part);
        tt_spend(effort, 2 * tt_problem_size(&part->problem));
    }
    tt_problem_free(&w.p);
    free(w.nodes);
    free(w.buffers);
    free(w.ready);
    free(w.frames);
    return outcome;
}

bool tt_probe(tt_part *part, const tt_layout *guide, int64_t limit, tt_state_memo *memo, tt_effort *effort)
{
    int64_t outcome = search(part, guide, (tt_pair){0, part->problem.nodes}, part->name, limit, memo, effort);
    part->floor = TT_MAX(part->floor, outcome);
    return outcome != GAVE_UP;
}

void tt_probe_windows(tt_part *part, tt_state_memo *memo, tt_effort *effort)
{
    uint32_t nodes = part->problem.nodes;
    for (uint32_t width = FIRST_WINDOW; width < nodes && !tt_is_solved(part);) {
        uint32_t from = tt_around_peak(part, width);
        /* Its states mean nothing to another window, so it gets a name of its own. */
        uint64_t name = tt_splitmix64(part->name) ^ tt_draw(part);
        int64_t outcome =
            search(part, &part->best, (tt_pair){from, from + width}, name, part->best.peak - 1, memo, effort);
        if (outcome == GAVE_UP)
            return;
        width = outcome == FOUND ? TT_MAX(width / 2, FIRST_WINDOW) : width + width / 4;
    }
}
