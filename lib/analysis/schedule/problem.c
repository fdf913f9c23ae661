#include "analysis/schedule/problem.h"

static void drop_repeats(tt_lists *lists, size_t count, uint32_t *seen_in)
{
    uint32_t kept = 0;
    for (uint32_t i = 0, at = 0; i < count; i++) {
        uint32_t end = lists->first[i + 1];
        for (lists->first[i] = kept; at < end; at++)
            if (seen_in[lists->at[at]] != i + 1) {
                seen_in[lists->at[at]] = i + 1;
                lists->at[kept++] = lists->at[at];
            }
    }
    lists->first[count] = kept;
}

bool tt_lists_of(tt_lists *lists, size_t count, const tt_pairs *pairs, size_t range, bool reversed)
{
    *lists = (tt_lists){calloc(count + 2, sizeof *lists->first), calloc(pairs->len + 1, sizeof *lists->at)};
    uint32_t *seen_in = calloc(range + 1, sizeof *seen_in);
    bool ok = lists->first && lists->at && seen_in;
    if (ok) {
        for (const tt_pair *pair = pairs->at; pair < TT_END(*pairs); pair++)
            lists->first[(reversed ? pair->to : pair->from) + 2]++;
        for (size_t i = 0; i < count; i++)
            lists->first[i + 2] += lists->first[i + 1];
        for (const tt_pair *pair = pairs->at; pair < TT_END(*pairs); pair++)
            lists->at[lists->first[(reversed ? pair->to : pair->from) + 1]++] = reversed ? pair->from : pair->to;
        drop_repeats(lists, count, seen_in);
    }
    free(seen_in);
    return ok;
}

void tt_lists_free(tt_lists *lists)
{
    free(lists->first);
    free(lists->at);
}

bool tt_problem_init(tt_problem *p, uint32_t nodes, size_t most_buffers)
{
    *p = (tt_problem){.nodes = nodes,
                      .takes = calloc(nodes + 1, sizeof *p->takes),
                      .keeps = calloc(nodes + 1, sizeof *p->keeps),
                      .id = calloc(nodes + 1, sizeof *p->id),
                      .size = calloc(most_buffers + 1, sizeof *p->size)};
    for (uint32_t v = 0; p->id && v < nodes; v++)
        p->id[v] = v;
    return p->takes && p->keeps && p->id && p->size;
}

bool tt_problem_link(tt_problem *p, const tt_pairs *edges, const tt_pairs *reads)
{
    return tt_lists_of(&p->succs, p->nodes, edges, p->nodes, false) &&
           tt_lists_of(&p->preds, p->nodes, edges, p->nodes, true) &&
           tt_lists_of(&p->reads, p->nodes, reads, p->buffers, false) &&
           tt_lists_of(&p->readers, p->buffers, reads, p->nodes, true);
}

void tt_problem_free(tt_problem *p)
{
    free(p->takes);
    free(p->keeps);
    free(p->id);
    free(p->size);
    tt_lists_free(&p->preds);
    tt_lists_free(&p->succs);
    tt_lists_free(&p->reads);
    tt_lists_free(&p->readers);
    *p = (tt_problem){0};
}

bool tt_layout_init(tt_layout *l, const tt_problem *p)
{
    *l = (tt_layout){.order = calloc(p->nodes + 1, sizeof *l->order),
                     .live = calloc(p->nodes + 1, sizeof *l->live),
                     .place = calloc(p->nodes + 1, sizeof *l->place),
                     .last = calloc(p->buffers + 1, sizeof *l->last)};
    if (!l->order || !l->live || !l->place || !l->last)
        return false;
    for (uint32_t v = 0; v < p->nodes; v++)
        l->order[v] = v;
    tt_lay_out(l, p);
    return true;
}

void tt_lay_out(tt_layout *l, const tt_problem *p)
{
    for (uint32_t i = 0; i < p->nodes; i++) {
        l->place[l->order[i]] = i;
        TT_EACH (buffer, p->reads, l->order[i])
            l->last[*buffer] = l->order[i];
    }
    int64_t level = p->base;
    l->peak = l->peak_at = 0;
    for (uint32_t i = 0; i < p->nodes; i++) {
        uint32_t v = l->order[i];
        l->live[i] = level + p->takes[v];
        if (l->live[i] > l->peak) {
            l->peak = l->live[i];
            l->peak_at = i;
        }
        level += p->keeps[v];
        TT_EACH (buffer, p->reads, v)
            level -= l->last[*buffer] == v ? p->size[*buffer] : 0;
    }
}

void tt_layout_copy(tt_layout *to, const uint32_t *order, const tt_problem *p)
{
    memcpy(to->order, order, p->nodes * sizeof *order);
    tt_lay_out(to, p);
}

void tt_layout_free(tt_layout *l)
{
    free(l->order);
    free(l->live);
    free(l->place);
    free(l->last);
    *l = (tt_layout){0};
}

bool tt_problem_window(tt_problem *w, const tt_problem *p, const tt_layout *l, uint32_t from, uint32_t to)
{
    size_t most_buffers = 0;
    for (uint32_t i = from; i < to; i++)
        most_buffers += p->reads.first[l->order[i] + 1] - p->reads.first[l->order[i]];
    tt_pairs edges = {0}, reads = {0};
    bool ok = tt_problem_init(w, to - from, most_buffers);
    w->base = l->live[from] - p->takes[l->order[from]];
    for (uint32_t i = 0; ok && i < w->nodes; i++) {
        uint32_t v = l->order[from + i];
        w->takes[i] = p->takes[v];
        w->keeps[i] = p->keeps[v];
        w->id[i] = p->id[v];
        TT_EACH (pred, p->preds, v)
            ok = ok && (l->place[*pred] < from || TT_PUSH(edges, (tt_pair){l->place[*pred] - from, i}));
        TT_EACH (buffer, p->reads, v) {
            if (l->last[*buffer] != v)
                continue;
            TT_EACH (reader, p->readers, *buffer)
                ok =
                    ok && (l->place[*reader] < from || TT_PUSH(reads, (tt_pair){l->place[*reader] - from, w->buffers}));
            w->size[w->buffers++] = p->size[*buffer];
        }
    }
    ok = ok && tt_problem_link(w, &edges, &reads);
    free(edges.at);
    free(reads.at);
    return ok;
}
