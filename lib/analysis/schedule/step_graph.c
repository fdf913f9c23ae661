/* From what a step's ops touched to a graph. Each write gives a storage a new value, so the rules of graph files order
 * its readers and writers; what no tensor shows becomes plain edges. */
#include "analysis/schedule/step.h"
#include "core/attribute.h"
#include "torch/arguments.h"
#include "torch/effects.h"
#include "util/arrays.h"

typedef struct {
    uint32_t text;
    int64_t bytes;
} shape;

typedef struct {
    uint32_t value; /* The tensor that it holds now, plus one. */
    /* Of the node in hand: */
    uint32_t node; /* Plus one. */
    uint32_t shape;
    uint8_t strongest; /* A tt_touch_kind. */
} storage_state;

typedef struct {
    const tt_recorded_step *step;
    const tt_trace *trace;
    tt_dataflow *g;
    storage_state *storages;
    shape *shapes; /* By site; the text is plus one. */
    tt_map makers; /* By tensor and storage: the node that returned it. */
    uint32_t made; /* Tensors of the node in hand. */
    tt_buf text;
    bool failed;
} builder;

/* Interns `text`, and empties it. */
static uint32_t take_text(builder *b)
{
    uint32_t id = tt_intern(&b->g->texts, tt_buf_view(&b->text));
    b->failed |= id == TT_NONE || b->text.failed;
    b->text.len = 0;
    return id == TT_NONE ? 0 : id;
}

static shape shape_of(builder *b, uint32_t site)
{
    if (!b->shapes[site].text) {
        tt_arguments result = tt_arguments_of_result(&b->trace->names, site);
        tt_arguments_text(&b->text, &result, false);
        double bytes = tt_arguments_bytes(&result);
        b->shapes[site] = (shape){take_text(b) + 1, bytes > 0 ? (int64_t)TT_MIN(bytes, 0x1p40) : 0};
        tt_arguments_free(&result);
    }
    return (shape){b->shapes[site].text - 1, b->shapes[site].bytes};
}

/* Gives its number, plus one. */
static uint32_t add_tensor(builder *b, tt_graph_tensor t)
{
    if (t.maker != TT_NONE) {
        const char *node = tt_dataflow_text(b->g, b->g->nodes.at[t.maker].name);
        if (t.role == TT_SCRATCH)
            tt_buf_printf(&b->text, "%s:scratch", node);
        else
            tt_buf_printf(&b->text, "%s:%u", node, b->made++);
        t.name = take_text(b);
    }
    b->failed |= !TT_PUSH(b->g->tensors, t);
    return (uint32_t)b->g->tensors.len;
}

static void add_edge(builder *b, uint32_t from, uint32_t to)
{
    b->failed |= from < to && !TT_PUSH(b->g->edges, (tt_pair){from, to});
}

static void use_storage(builder *b, uint32_t node, uint32_t storage)
{
    const tt_storage_life *life = &b->step->storages.at[storage];
    storage_state *state = &b->storages[storage];
    shape result = shape_of(b, state->shape);
    tt_graph_tensor t = {
        .shape = result.text, .device = life->device, .maker = node, .of = TT_NONE, .bytes = life->size};
    if (!state->value) {
        t.maker = life->is_own ? node : TT_NONE;
        t.is_output = life->is_kept;
        state->value = add_tensor(b, t);
        if (life->is_own)
            return;
    }
    b->failed |= !TT_PUSH(b->g->reads, (tt_pair){node, state->value - 1});
    if (state->strongest < TT_TOUCH_SIDE)
        return;
    t.maker = node;
    t.of = state->value - 1;
    t.role = TT_IN_PLACE;
    /* A copy would have to stand in for all of a storage that is freed with it. */
    t.bytes = !life->is_own && result.bytes ? result.bytes : life->size;
    t.is_side_effect = state->strongest == TT_TOUCH_SIDE;
    state->value = add_tensor(b, t);
}

static void add_touches(builder *b, uint32_t node, const tt_lists *touches)
{
    const tt_recorded_step *step = b->step;
    b->made = 0;
    TT_EACH (at, *touches, node) {
        const tt_touch *t = &step->touches.at[*at];
        storage_state *state = &b->storages[t->storage];
        if (step->storages.at[t->storage].is_scratch)
            continue;
        if (state->node != node + 1)
            *state = (storage_state){.value = state->value, .node = node + 1};
        state->strongest = TT_MAX(state->strongest, t->kind);
        if (t->shape && (t->kind == TT_TOUCH_IN_PLACE || state->strongest < TT_TOUCH_IN_PLACE ||
                         step->storages.at[t->storage].born_in == node))
            state->shape = t->shape;
        /* A view must have been taken before it is used. */
        if (t->tensor && !t->shape)
            add_edge(b, tt_map_get(&b->makers, t->tensor, t->storage), node);
        else if (t->kind == TT_TOUCH_VIEW)
            b->failed |= !tt_map_put(&b->makers, t->tensor, t->storage, node);
    }
    TT_EACH (at, *touches, node) {
        const tt_touch *t = &step->touches.at[*at];
        storage_state *state = &b->storages[t->storage];
        if (state->node == node + 1)
            use_storage(b, node, t->storage);
        state->node = 0;
        const tt_storage_life *life = &step->storages.at[t->storage];
        if (t->kind == TT_TOUCH_VIEW && state->value && life->born_in != node) {
            shape view = shape_of(b, t->shape);
            /* It ran as a view of the value that the node read. */
            uint32_t of = state->value - 1;
            if (!b->failed && b->g->tensors.at[of].maker == node && b->g->tensors.at[of].of != TT_NONE)
                of = b->g->tensors.at[of].of;
            add_tensor(b, (tt_graph_tensor){.shape = view.text,
                                            .device = life->device,
                                            .maker = node,
                                            .of = of,
                                            .role = TT_VIEW,
                                            .bytes = view.bytes});
        }
    }
}

/* What a node has allocated at its highest, beyond what it leaves, is an output that nothing reads. */
static void add_scratch(builder *b, uint32_t device)
{
    const tt_recorded_step *step = b->step;
    struct {
        int64_t level, most;
    } *nodes = calloc(step->nodes.len + 1, sizeof *nodes);
    b->failed |= !nodes;
    for (const tt_turnover *at = step->turnover.at; nodes && at < TT_END(step->turnover); at++) {
        const tt_storage_life *life = &step->storages.at[at->storage];
        if (life->device != device || life->born_in == TT_NONE || (at->is_free && !life->is_scratch))
            continue;
        nodes[life->born_in].level += at->is_free ? -life->size : life->size;
        nodes[life->born_in].most = TT_MAX(nodes[life->born_in].most, nodes[life->born_in].level);
    }
    for (uint32_t v = 0; nodes && v < step->nodes.len; v++)
        if (nodes[v].most > nodes[v].level)
            add_tensor(b, (tt_graph_tensor){.device = device,
                                            .maker = v,
                                            .of = TT_NONE,
                                            .role = TT_SCRATCH,
                                            .bytes = nodes[v].most - nodes[v].level});
    free(nodes);
}

static void add_hidden_edges(builder *b)
{
    uint32_t random = TT_NONE, collective = TT_NONE, gate = TT_NONE, fenced = 0;
    for (uint32_t v = 0; v < b->step->nodes.len; v++) {
        uint32_t effects = b->step->nodes.at[v].effects;
        add_edge(b, gate, v);
        add_edge(b, effects & TT_IS_RANDOM ? random : TT_NONE, v);
        add_edge(b, effects & TT_IS_COLLECTIVE ? collective : TT_NONE, v);
        for (; effects & TT_IS_OPAQUE && fenced < v; fenced++)
            add_edge(b, fenced, v);
        if (effects & TT_IS_RANDOM)
            random = v;
        if (effects & TT_IS_COLLECTIVE)
            collective = v;
        if (effects & (TT_TELLS_PYTHON | TT_IS_OPAQUE))
            gate = v;
    }
}

static void add_nodes(builder *b)
{
    const tt_names *names = &b->trace->names;
    take_text(b);
    for (const tt_step_node *node = b->step->nodes.at; node < TT_END(b->step->nodes); node++) {
        tt_graph_op op;
        tt_identity_text(&b->text, b->trace, tt_names_site(names, node->site)->name, node->identity);
        op.name = take_text(b);
        tt_buf_str(&b->text, tt_site_name(names, node->module));
        op.module = take_text(b);
        b->failed |= !TT_PUSH(b->g->nodes, op);
    }
}

bool tt_step_dataflow(const tt_recorded_step *step, const tt_trace *trace, tt_dataflow *g)
{
    builder b = {.step = step,
                 .trace = trace,
                 .g = g,
                 .storages = calloc(step->storages.len + 1, sizeof *b.storages),
                 .shapes = calloc(trace->names.sites.items.len, sizeof *b.shapes)};
    /* Ops of several threads overlap, and are taken in the order in which they began. */
    tt_pairs pairs = {0};
    tt_lists touches = {0};
    b.failed = !b.storages || !b.shapes || !TT_RESERVE(pairs, step->touches.len);
    for (; !b.failed && pairs.len < step->touches.len; pairs.len++)
        pairs.at[pairs.len] = (tt_pair){step->touches.at[pairs.len].node, (uint32_t)pairs.len};
    b.failed = b.failed || !tt_lists_of(&touches, step->nodes.len, &pairs, pairs.len, false);
    add_nodes(&b);
    for (uint32_t v = 0; !b.failed && v < step->nodes.len; v++)
        add_touches(&b, v, &touches);
    for (uint32_t device = 0; !b.failed && device < g->devices.items.len; device++)
        add_scratch(&b, device);
    add_hidden_edges(&b);
    tt_lists_free(&touches);
    tt_map_free(&b.makers);
    TT_FREE_EACH(pairs.at, b.storages, b.shapes, b.text.at);
    return !b.failed;
}
