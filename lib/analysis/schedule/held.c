/* What really was live in a step, beside what its graph needs. */
#include "analysis/schedule/step.h"
#include "util/arrays.h"

/* Whether another node began, or the step ended, between its last use and its free. */
static bool is_held(const tt_storage_life *life)
{
    return life->is_own && !life->is_kept && !life->is_scratch && life->last != TT_NONE &&
           life->gone_by > life->last + 1;
}

static int64_t change_of(const tt_recorded_step *step, const tt_turnover *at, const bool *counted)
{
    const tt_storage_life *life = &step->storages.at[at->storage];
    if (!counted[life->device])
        return 0;
    return at->is_free ? -life->size : life->size;
}

tt_measured tt_measure_step(const tt_recorded_step *step, const bool *counted)
{
    tt_measured m = {.node = TT_NONE};
    int64_t level = 0;
    for (size_t i = 0; i < step->turnover.len; i++)
        if ((level += change_of(step, &step->turnover.at[i], counted)) > m.peak)
            m = (tt_measured){.peak = level, .node = step->turnover.at[i].nodes_begun - 1, .moment = i + 1};
    for (size_t i = 0; i < m.moment; i++) {
        const tt_storage_life *life = &step->storages.at[step->turnover.at[i].storage];
        if (m.node == TT_NONE || life->first > m.node)
            m.outside += change_of(step, &step->turnover.at[i], counted);
        else if (is_held(life) && life->last < m.node)
            m.held += change_of(step, &step->turnover.at[i], counted);
    }
    return m;
}

/* The node at which a storage begins or ceases to be held. */
typedef struct {
    uint32_t row, node;
    int64_t change;
} edge;

typedef struct {
    const tt_recorded_step *step;
    tt_held_rows *rows;
    uint32_t *row_of; /* By storage, plus one. */
    tt_map index;
    TT_VEC(edge) edges;
} tally;

static int by_row_and_node(const void *a, const void *b)
{
    const edge *x = a, *y = b;
    return x->row != y->row     ? TT_ORDER(x->row, y->row)
           : x->node != y->node ? TT_ORDER(x->node, y->node)
                                : TT_ORDER(x->change, y->change);
}

static int largest_first(const void *a, const void *b)
{
    const tt_held_row *x = a, *y = b;
    return x->bytes != y->bytes ? TT_ORDER(y->bytes, x->bytes) : TT_ORDER(x->largest, y->largest);
}

static bool add_storage(tally *t, uint32_t storage, uint32_t who)
{
    const tt_storage_life *life = &t->step->storages.at[storage];
    uint64_t key = (uint64_t)who << 8 | life->phase;
    uint32_t at =
        TT_FIND_OR_PUSH(t->index, key, life->device, *t->rows,
                        (tt_held_row){.who = who, .device = life->device, .phase = life->phase, .largest = storage});
    if (at == TT_NONE)
        return false;
    tt_held_row *row = &t->rows->at[at];
    t->row_of[storage] = at + 1;
    row->blocks++;
    if (life->size > t->step->storages.at[row->largest].size)
        row->largest = storage;
    row->longest_ns = TT_MAX(row->longest_ns, life->freed_at - t->step->nodes.at[life->last].end);
    return TT_PUSH(t->edges, (edge){at, life->last + 1, life->size}) &&
           TT_PUSH(t->edges, (edge){at, life->gone_by, -life->size});
}

static void add_up(tally *t, const bool *counted)
{
    const tt_recorded_step *step = t->step;
    TT_SORT(t->edges, by_row_and_node);
    int64_t level = 0; /* A row's edges cancel out. */
    for (const edge *e = t->edges.at; e < TT_END(t->edges); e++) {
        level += e->change;
        t->rows->at[e->row].bytes = TT_MAX(t->rows->at[e->row].bytes, level);
    }
    tt_measured m = tt_measure_step(step, counted);
    for (size_t i = 0; m.node != TT_NONE && i < m.moment; i++) {
        uint32_t storage = step->turnover.at[i].storage;
        if (t->row_of[storage] && step->storages.at[storage].last < m.node)
            t->rows->at[t->row_of[storage] - 1].at_peak += change_of(step, &step->turnover.at[i], counted);
    }
    qsort(t->rows->at, t->rows->len, sizeof *t->rows->at, largest_first);
}

bool tt_find_held(const tt_recorded_step *step, const bool *counted, bool by_module, tt_held_rows *rows)
{
    tally t = {.step = step, .rows = rows, .row_of = calloc(step->storages.len + 1, sizeof *t.row_of)};
    bool ok = t.row_of;
    for (uint32_t i = 0; ok && i < step->storages.len; i++) {
        const tt_storage_life *life = &step->storages.at[i];
        if (is_held(life) && counted[life->device])
            ok = add_storage(&t, i, by_module ? life->owner.module : life->owner.place);
    }
    if (ok && t.edges.len)
        add_up(&t, counted);
    free(t.row_of);
    free(t.edges.at);
    tt_map_free(&t.index);
    return ok;
}
