/* Lower bounds on the peak of every valid order. */
#include "analysis/schedule/stages.h"
#include "util/arrays.h"

int64_t tt_plain_bound(const tt_problem *p)
{
    int64_t bound = 0, at_end = p->base;
    for (uint32_t v = 0; v < p->nodes; v++) {
        int64_t own = p->takes[v];
        TT_EACH (buffer, p->reads, v)
            own += p->size[*buffer];
        bound = TT_MAX(bound, own);
        at_end += p->keeps[v];
    }
    for (uint32_t b = 0; b < p->buffers; b++)
        at_end -= p->size[b];
    return TT_MAX(bound, at_end);
}

/* Every node runs at some time, so each one's cut is a bound. What is live at a node in the best order is no less than
 * its cut, which rules most nodes out. Those that take most themselves are the likeliest, and take turns with the
 * highest. */
void tt_bound_by_nodes(tt_part *part, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    for (bool by_own = false; tt_spend(effort, p->nodes); by_own = !by_own) {
        uint32_t node = TT_NONE;
        int64_t most = -1;
        for (uint32_t i = 0; i < p->nodes; i++) {
            uint32_t v = part->best.order[i];
            int64_t promise = by_own ? p->takes[v] : part->best.live[i];
            if (part->least[v] < 0 && part->best.live[i] > part->floor && promise > most) {
                most = promise;
                node = v;
            }
        }
        if (node == TT_NONE)
            return;
        memset(part->sides, TT_EITHER, p->nodes);
        part->least[node] = tt_cut_at(part->cutter, node, part->sides, effort);
        part->floor = TT_MAX(part->floor, part->least[node]);
    }
}

/* Of any set of nodes, one runs last. So the least of their cuts, each taken with all the others before it, is a bound.
 * A node whose cut is within the floor cannot help any subset to raise it, and is peeled off; when none is, the floor
 * rises. That finds the best of all sets, as Lawler's rule does for one machine. It sees what single cuts miss: that
 * the results of parallel branches pile up. From the start it is the same with "first" and "after". */
typedef struct {
    tt_part *part;
    bool from_start;
    uint8_t *sides;    /* TT_EITHER for what is peeled. */
    uint32_t *waits;   /* By node: its neighbours that must be peeled first. */
    uint32_t *pending; /* By buffer: its readers on the later side of the border. */
    uint32_t *exposed; /* A stack, so that a branch is peeled to its end. */
    uint32_t *stuck;
    uint32_t exposed_count, stuck_count, peeled;
    int64_t level; /* At the border between the peeled nodes and the others. */
} peeling;

/* What is live if the node runs right at the border, which is no less than its cut. */
static int64_t live_at_border(const peeling *s, uint32_t v)
{
    const tt_problem *p = &s->part->problem;
    if (s->from_start)
        return s->level + p->takes[v];
    int64_t live = s->level - p->keeps[v] + p->takes[v];
    TT_EACH (buffer, p->reads, v)
        live += s->pending[*buffer] ? 0 : p->size[*buffer];
    return live;
}

static void peel(peeling *s, uint32_t v)
{
    const tt_problem *p = &s->part->problem;
    s->level = live_at_border(s, v) - p->takes[v] + (s->from_start ? p->keeps[v] : 0);
    TT_EACH (buffer, p->reads, v)
        if (!s->from_start)
            s->pending[*buffer]++;
        else if (!--s->pending[*buffer])
            s->level -= p->size[*buffer];
    s->sides[v] = TT_EITHER;
    s->part->trial.order[s->from_start ? s->peeled : p->nodes - 1 - s->peeled] = v;
    s->peeled++;
    const tt_lists *inward = s->from_start ? &p->succs : &p->preds;
    TT_EACH (next, *inward, v)
        if (!--s->waits[*next])
            s->exposed[s->exposed_count++] = *next;
}

/* Tries each exposed node once. False if the effort ran out. */
static bool sweep(peeling *s, tt_effort *effort)
{
    tt_part *part = s->part;
    uint32_t before = s->peeled, lowest_at = 0;
    int64_t lowest = INT64_MAX;
    while (s->exposed_count) {
        uint32_t v = s->exposed[--s->exposed_count];
        int64_t live = live_at_border(s, v);
        if (live > part->floor) {
            memcpy(part->sides, s->sides, part->problem.nodes);
            live = tt_cut_at(part->cutter, v, part->sides, effort);
        }
        if (!tt_spend(effort, 4))
            return false;
        if (live <= part->floor) {
            peel(s, v);
            continue;
        }
        if (live < lowest)
            lowest_at = s->stuck_count;
        lowest = TT_MIN(lowest, live);
        s->stuck[s->stuck_count++] = v;
    }
    for (uint32_t i = s->stuck_count; i--;)
        if (s->peeled > before || i != lowest_at)
            s->exposed[s->exposed_count++] = s->stuck[i];
    if (s->peeled == before) {
        part->floor = lowest;
        peel(s, s->stuck[lowest_at]);
    }
    s->stuck_count = 0;
    return true;
}

bool tt_bound_by_peeling(tt_part *part, bool from_start, tt_effort *effort)
{
    const tt_problem *p = &part->problem;
    peeling s = {.part = part,
                 .from_start = from_start,
                 .sides = malloc(p->nodes + 1),
                 .waits = calloc(p->nodes + 1, sizeof *s.waits),
                 .pending = calloc(p->buffers + 1, sizeof *s.pending),
                 .exposed = calloc(p->nodes + 1, sizeof *s.exposed),
                 .stuck = calloc(p->nodes + 1, sizeof *s.stuck),
                 .level = p->base};
    if (tt_effort_allocated(effort, s.sides && s.waits && s.pending && s.exposed && s.stuck)) {
        const tt_lists *outward = from_start ? &p->preds : &p->succs;
        for (uint32_t i = 0; i < p->nodes; i++) {
            uint32_t v = part->best.order[from_start ? p->nodes - 1 - i : i];
            s.sides[v] = from_start ? TT_AFTER : TT_BEFORE;
            s.level += from_start ? 0 : p->keeps[v];
            s.waits[v] = outward->first[v + 1] - outward->first[v];
            if (!s.waits[v])
                s.exposed[s.exposed_count++] = v;
        }
        for (uint32_t b = 0; b < p->buffers; b++) {
            s.pending[b] = from_start ? p->readers.first[b + 1] - p->readers.first[b] : 0;
            s.level -= from_start ? 0 : p->size[b];
        }
        while (s.exposed_count && !tt_is_solved(part) && sweep(&s, effort))
            continue;
    }
    TT_FREE_EACH(s.sides, s.waits, s.pending, s.exposed, s.stuck);
    if (s.peeled == p->nodes)
        tt_lay_out(&part->trial, p);
    return s.peeled == p->nodes;
}
