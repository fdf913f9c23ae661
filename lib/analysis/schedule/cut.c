/* A vertex is an unsettled node, or a buffer that several of those read. What it frees is its surplus, and what it
 * keeps its deficit. Surplus flows without limit to whatever must run first, by push and relabel. A vertex that can
 * then reach no deficit is worth running before the node. */
#include "analysis/schedule/cut.h"

typedef struct {
    int64_t room;
    uint32_t to, next; /* An arc's reverse is its index with the lowest bit flipped. */
} arc;

typedef struct {
    int64_t surplus;
    uint32_t first, current;
    uint32_t height; /* At most its distance to a deficit; TT_NONE if it reaches none. */
    bool is_queued;
} vertex;

struct tt_cutter {
    const tt_problem *p;
    vertex *vertices;
    arc *arcs;
    uint32_t *vertex_of, *queue, *wave;
    uint32_t vertex_count, arc_count, head, queued;
};

tt_cutter *tt_cutter_new(const tt_problem *p)
{
    size_t most = (size_t)p->nodes + p->buffers + 1;
    tt_cutter *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (tt_cutter){.p = p,
                     .vertices = calloc(most, sizeof *c->vertices),
                     .arcs = calloc(2 * (size_t)tt_problem_size(p), sizeof *c->arcs),
                     .vertex_of = calloc(most, sizeof *c->vertex_of),
                     .queue = calloc(most, sizeof *c->queue),
                     .wave = calloc(most, sizeof *c->wave)};
    if (c->vertices && c->arcs && c->vertex_of && c->queue && c->wave)
        return c;
    tt_cutter_free(c);
    return NULL;
}

void tt_cutter_free(tt_cutter *c)
{
    if (!c)
        return;
    free(c->vertices);
    free(c->arcs);
    free(c->vertex_of);
    free(c->queue);
    free(c->wave);
    free(c);
}

static void settle_relatives(const tt_problem *p, uint32_t node, uint8_t *sides)
{
    sides[node] = TT_AFTER;
    for (uint32_t v = node; v < p->nodes; v++)
        if (sides[v] == TT_AFTER)
            TT_EACH (succ, p->succs, v)
                sides[*succ] = TT_AFTER;
    for (uint32_t v = node + 1; v--;)
        if (v == node || sides[v] == TT_BEFORE)
            TT_EACH (pred, p->preds, v)
                sides[*pred] = TT_BEFORE;
}

static uint32_t add_vertex(tt_cutter *c, int64_t surplus)
{
    c->vertices[c->vertex_count] = (vertex){.surplus = surplus, .first = TT_NONE};
    return c->vertex_count++;
}

static void add_need(tt_cutter *c, uint32_t from, uint32_t to)
{
    c->arcs[c->arc_count] = (arc){INT64_MAX, to, c->vertices[from].first};
    c->vertices[from].first = c->arc_count++;
    c->arcs[c->arc_count] = (arc){0, from, c->vertices[to].first};
    c->vertices[to].first = c->arc_count++;
}

/* Gives the level if no unsettled node runs. */
static int64_t build(tt_cutter *c, const uint8_t *sides)
{
    const tt_problem *p = c->p;
    int64_t level = p->base;
    c->vertex_count = c->arc_count = 0;
    for (uint32_t v = 0; v < p->nodes; v++) {
        level += sides[v] == TT_BEFORE ? p->keeps[v] : 0;
        if (sides[v] != TT_EITHER)
            continue;
        c->vertex_of[v] = add_vertex(c, -p->keeps[v]);
        TT_EACH (pred, p->preds, v)
            if (sides[*pred] == TT_EITHER)
                add_need(c, c->vertex_of[v], c->vertex_of[*pred]);
    }
    for (uint32_t b = 0; b < p->buffers; b++) {
        uint32_t count[3] = {0}, unsettled = 0;
        TT_EACH (reader, p->readers, b) {
            count[sides[*reader]]++;
            if (sides[*reader] == TT_EITHER)
                unsettled = *reader;
        }
        if (count[TT_AFTER])
            continue;
        if (!count[TT_EITHER]) {
            level -= p->size[b];
        } else if (count[TT_EITHER] == 1) {
            c->vertices[c->vertex_of[unsettled]].surplus += p->size[b];
        } else {
            uint32_t shared = add_vertex(c, p->size[b]);
            TT_EACH (reader, p->readers, b)
                if (sides[*reader] == TT_EITHER)
                    add_need(c, shared, c->vertex_of[*reader]);
        }
    }
    return level;
}

static void enqueue(tt_cutter *c, uint32_t index)
{
    vertex *v = &c->vertices[index];
    if (v->surplus <= 0 || v->is_queued)
        return;
    v->is_queued = true;
    uint32_t at = c->head + c->queued++;
    c->queue[at < c->vertex_count ? at : at - c->vertex_count] = index;
}

/* Makes every height exact, and queues the farthest first, so that surplus along a path travels together. */
static void survey(tt_cutter *c)
{
    uint32_t reached = 0;
    for (uint32_t i = 0; i < c->vertex_count; i++) {
        vertex *v = &c->vertices[i];
        *v = (vertex){v->surplus, v->first, v->first, v->surplus < 0 ? 0 : TT_NONE, false};
        if (!v->height)
            c->wave[reached++] = i;
    }
    for (uint32_t i = 0; i < reached; i++) {
        const vertex *v = &c->vertices[c->wave[i]];
        for (uint32_t a = v->first; a != TT_NONE; a = c->arcs[a].next)
            if (c->arcs[a ^ 1].room && c->vertices[c->arcs[a].to].height == TT_NONE) {
                c->vertices[c->arcs[a].to].height = v->height + 1;
                c->wave[reached++] = c->arcs[a].to;
            }
    }
    for (c->head = c->queued = 0; reached--;)
        enqueue(c, c->wave[reached]);
}

/* Gives the work done. */
static int64_t discharge(tt_cutter *c, vertex *v)
{
    int64_t work = 1;
    for (; v->surplus && v->height != TT_NONE; work++) {
        if (v->current == TT_NONE) {
            uint32_t lowest = TT_NONE;
            for (uint32_t a = v->first; a != TT_NONE; a = c->arcs[a].next, work++)
                lowest = c->arcs[a].room ? TT_MIN(lowest, c->vertices[c->arcs[a].to].height) : lowest;
            v->height = lowest < c->vertex_count ? lowest + 1 : TT_NONE;
            v->current = v->first;
            continue;
        }
        arc *a = &c->arcs[v->current];
        vertex *to = &c->vertices[a->to];
        if (!a->room || to->height >= v->height) {
            v->current = a->next;
            continue;
        }
        int64_t amount = TT_MIN(v->surplus, a->room);
        a->room -= amount;
        c->arcs[v->current ^ 1].room += amount;
        v->surplus -= amount;
        to->surplus += amount;
        enqueue(c, a->to);
    }
    return work;
}

int64_t tt_cut_at(tt_cutter *c, uint32_t node, uint8_t *sides, tt_effort *effort)
{
    const tt_problem *p = c->p;
    settle_relatives(p, node, sides);
    int64_t live = build(c, sides) + p->takes[node], pass = (int64_t)c->vertex_count + c->arc_count;
    tt_spend(effort, tt_problem_size(p) + pass);
    for (survey(c); c->queued && !effort->is_over; survey(c)) {
        int64_t work = 0;
        while (c->queued && work < 2 * pass) {
            vertex *v = &c->vertices[c->queue[c->head]];
            c->head = c->head + 1 < c->vertex_count ? c->head + 1 : 0;
            c->queued--;
            v->is_queued = false;
            work += discharge(c, v);
        }
        tt_spend(effort, work + pass);
    }
    if (effort->is_over)
        return -1;
    for (uint32_t i = 0; i < c->vertex_count; i++)
        live -= TT_MAX(c->vertices[i].surplus, 0);
    for (uint32_t v = 0; v < p->nodes; v++)
        if (sides[v] == TT_EITHER)
            sides[v] = c->vertices[c->vertex_of[v]].height == TT_NONE ? TT_BEFORE : TT_AFTER;
    return live;
}
