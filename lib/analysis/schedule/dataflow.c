/* The rules of a graph: which nodes must follow which, and which tensors share a buffer. */
#include "analysis/schedule/dataflow.h"
#include "util/arrays.h"

#define MOST_BYTES (INT64_C(1) << 61)

enum { NAMES_SHOWN = 8 };

/* Why one node must follow another. */
typedef struct {
    tt_pair edge;
    uint32_t tensor;
    bool overwrites;
} reason;

typedef struct {
    tt_dataflow *g;
    uint32_t *value;       /* By tensor: the one that it is a view of in the end, or itself. */
    uint32_t *source;      /* By tensor: the node after which it exists, or TT_NONE. */
    uint32_t *overwritten; /* By value: the in-place output that replaces it, or TT_NONE. */
    reason broken;         /* The first that the given order goes against, if its tensor is not TT_NONE. */
} settling;

static const char *node_name(const tt_dataflow *g, uint32_t node)
{
    return tt_dataflow_text(g, g->nodes.at[node].name);
}

static const char *tensor_name(const tt_dataflow *g, uint32_t tensor)
{
    return tt_dataflow_text(g, g->tensors.at[tensor].name);
}

/* `marks` says from which tensor each was first reached, plus one. */
static tt_status sort_tensors(tt_dataflow *g, uint32_t *marks, tt_error *err)
{
    TT_NEED(TT_RESERVE(g->bases_first, g->tensors.len), err);
    for (uint32_t first = 0; first < g->tensors.len; first++) {
        uint32_t t = first, count = 0;
        for (; t != TT_NONE && !marks[t]; t = g->tensors.at[t].of, count++)
            marks[t] = first + 1;
        if (t != TT_NONE && marks[t] == first + 1)
            return tt_fail_in(err, TT_BAD_INPUT, g->path,
                              "tensor '%s' is in a cycle of \"view_of\" and \"inplace_of\"; "
                              "one tensor of such a chain must have memory of its own",
                              tensor_name(g, t));
        g->bases_first.len += count;
        t = first;
        for (uint32_t i = 1; i <= count; i++, t = g->tensors.at[t].of)
            g->bases_first.at[g->bases_first.len - i] = t;
    }
    return TT_OK;
}

static tt_status follow_chains(settling *s, tt_error *err)
{
    tt_dataflow *g = s->g;
    int64_t total = 0;
    for (const uint32_t *at = g->bases_first.at; at < TT_END(g->bases_first); at++) {
        tt_graph_tensor *t = &g->tensors.at[*at];
        if (t->bytes > MOST_BYTES - total)
            return tt_fail_in(err, TT_BAD_INPUT, g->path,
                              "with tensor '%s' the sizes add up to over 2^61 bytes, the limit", tensor_name(g, *at));
        total += t->bytes;
        s->value[*at] = *at;
        s->source[*at] = t->maker;
        if (t->of == TT_NONE)
            continue;
        if (t->device == TT_NONE)
            t->device = g->tensors.at[t->of].device;
        s->value[*at] = t->role == TT_VIEW || t->maker == TT_NONE ? s->value[t->of] : *at;
        s->source[*at] = t->maker == TT_NONE ? s->source[t->of] : t->maker;
        /* A node reads what it views or overwrites, whether or not it lists that. */
        TT_NEED(t->maker == TT_NONE || t->maker == s->source[t->of] || TT_PUSH(g->reads, (tt_pair){t->maker, t->of}),
                err);
        if (s->value[*at] != *at)
            continue;
        uint32_t *rival = &s->overwritten[s->value[t->of]];
        if (*rival != TT_NONE && g->tensors.at[*rival].maker != t->maker)
            return tt_fail_in(err, TT_BAD_INPUT, g->path,
                              "a cycle: nodes '%s' and '%s' both overwrite '%s' in place, so each must run after the "
                              "other; let the second overwrite the output of the first",
                              node_name(g, g->tensors.at[*rival].maker), node_name(g, t->maker),
                              tensor_name(g, s->value[t->of]));
        *rival = *at;
    }
    return TT_OK;
}

static bool add_edge(settling *s, reason why)
{
    if (why.edge.from >= why.edge.to && s->broken.tensor == TT_NONE)
        s->broken = why;
    return TT_PUSH(s->g->edges, why.edge);
}

static bool add_edges(settling *s)
{
    const tt_dataflow *g = s->g;
    for (const tt_pair *read = g->reads.at; read < TT_END(g->reads); read++) {
        uint32_t source = s->source[read->to], next = s->overwritten[s->value[read->to]];
        uint32_t writer = next == TT_NONE ? read->from : g->tensors.at[next].maker;
        if ((source != TT_NONE && !add_edge(s, (reason){{source, read->from}, read->to, false})) ||
            (writer != read->from && !add_edge(s, (reason){{read->from, writer}, read->to, true})))
            return false;
    }
    return true;
}

/* Names the nodes of a cycle, if there is one. `path` and `next` have room for every node, and `next` is zero. */
static void find_cycle(const tt_dataflow *g, const tt_lists *succs, uint32_t *path, uint32_t *next, tt_buf *words)
{
    for (uint32_t root = 0; root < g->nodes.len; root++) {
        path[0] = root;
        /* `next` counts the successors tried while a node is on the path, and TT_NONE afterwards. */
        for (uint32_t depth = !next[root]; depth;) {
            uint32_t v = path[depth - 1], at = succs->first[v] + next[v]++;
            if (at == succs->first[v + 1]) {
                next[path[--depth]] = TT_NONE;
                continue;
            }
            uint32_t succ = succs->at[at], start = 0;
            if (!next[succ])
                path[depth++] = succ;
            if (!next[succ] || next[succ] == TT_NONE)
                continue;
            while (path[start] != succ)
                start++;
            for (uint32_t i = start; i < depth && i < start + NAMES_SHOWN; i++)
                tt_buf_printf(words, "'%.80s' -> ", node_name(g, path[i]));
            if (depth - start > NAMES_SHOWN)
                tt_buf_printf(words, "%u more -> ", depth - start - NAMES_SHOWN);
            tt_buf_printf(words, "'%.80s'", node_name(g, succ));
            return;
        }
    }
}

static tt_status refuse_order(const settling *s, tt_error *err)
{
    const tt_dataflow *g = s->g;
    size_t nodes = g->nodes.len;
    tt_lists succs;
    tt_buf cycle = {0};
    uint32_t *room = calloc(2 * nodes + 1, sizeof *room);
    bool ok = tt_lists_of(&succs, nodes, &g->edges, nodes, false) && room;
    if (ok)
        find_cycle(g, &succs, room, room + nodes, &cycle);
    const char *first = node_name(g, s->broken.edge.from), *second = node_name(g, s->broken.edge.to);
    const char *tensor = tensor_name(g, s->broken.tensor);
    tt_status status;
    if (!ok || cycle.failed)
        status = tt_no_memory(err);
    else if (cycle.len)
        status = tt_fail_in(err, TT_BAD_INPUT, g->path,
                            "a cycle: %s; each of these nodes makes what the next reads, or reads what the next "
                            "overwrites in place, so no order is valid",
                            cycle.at);
    else
        status = tt_fail_in(err, TT_BAD_INPUT, g->path,
                            "the order is not valid: node '%s' %s tensor '%s' before node '%s' %s it; list the nodes "
                            "in the order in which they ran",
                            second, s->broken.overwrites ? "overwrites" : "reads", tensor, first,
                            s->broken.overwrites ? "reads" : "makes");
    tt_lists_free(&succs);
    free(room);
    free(cycle.at);
    return status;
}

static tt_status settle(settling *s, tt_error *err)
{
    TT_TRY(sort_tensors(s->g, s->overwritten, err));
    memset(s->overwritten, -1, s->g->tensors.len * sizeof *s->overwritten);
    TT_TRY(follow_chains(s, err));
    TT_NEED(add_edges(s), err);
    return s->broken.tensor == TT_NONE ? TT_OK : refuse_order(s, err);
}

tt_status tt_dataflow_settle(tt_dataflow *g, tt_error *err)
{
    size_t count = g->tensors.len;
    uint32_t *room = calloc(3 * count + 1, sizeof *room);
    TT_NEED(room, err);
    tt_status status = settle(&(settling){g, room, room + count, room + 2 * count, {.tensor = TT_NONE}}, err);
    free(room);
    return status;
}

typedef struct {
    uint32_t owner;  /* The tensor whose memory it is in. The rest is for owners. */
    uint32_t buffer; /* Its buffer in the problem, plus one; or 0. */
    bool is_counted, is_kept;
} sharing;

bool tt_dataflow_problem(const tt_dataflow *g, const bool *counted, bool in_place, tt_problem *p)
{
    sharing *shares = calloc(g->tensors.len + 1, sizeof *shares);
    bool ok = tt_problem_init(p, (uint32_t)g->nodes.len, g->tensors.len) && shares;
    for (const uint32_t *at = g->bases_first.at; ok && at < TT_END(g->bases_first); at++) {
        const tt_graph_tensor *t = &g->tensors.at[*at];
        bool owns = t->of == TT_NONE || (!in_place && t->role == TT_IN_PLACE && tt_is_made(t));
        shares[*at].owner = owns ? *at : shares[t->of].owner;
        shares[*at].is_counted = owns && t->maker != TT_NONE && t->bytes && counted[t->device];
        shares[shares[*at].owner].is_kept |= t->is_output;
    }
    tt_pairs reads = {0};
    for (const tt_pair *read = g->reads.at; ok && read < TT_END(g->reads); read++) {
        sharing *owner = &shares[shares[read->to].owner];
        if (!owner->is_counted || owner->is_kept)
            continue;
        if (!owner->buffer) {
            p->size[p->buffers] = g->tensors.at[owner->owner].bytes;
            owner->buffer = ++p->buffers;
        }
        ok = TT_PUSH(reads, (tt_pair){read->from, owner->buffer - 1});
    }
    for (size_t i = 0; ok && i < g->tensors.len; i++)
        if (shares[i].is_counted) {
            const tt_graph_tensor *t = &g->tensors.at[i];
            p->takes[t->maker] += t->bytes;
            p->keeps[t->maker] += shares[i].is_kept || shares[i].buffer ? t->bytes : 0;
        }
    ok = ok && tt_problem_link(p, &g->edges, &reads);
    free(reads.at);
    free(shares);
    return ok;
}

void tt_dataflow_free(tt_dataflow *g)
{
    tt_interner_free(&g->texts);
    tt_interner_free(&g->devices);
    TT_FREE_EACH(g->nodes.at, g->tensors.at, g->reads.at, g->edges.at, g->bases_first.at);
}
