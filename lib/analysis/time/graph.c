/* A node is an outermost op. It depends on those that made, or last wrote, the tensors that it or any op inside it
 * read. */
#include "analysis/time/graph.h"

#include <inttypes.h>

#include "analysis/time/profile.h"
#include "core/attribute.h"
#include "util/arrays.h"
#include "util/text.h"

enum { MOST_NODES = 30000 };

static const tt_column columns[] = {
    TT_INT_COLUMN("node"),       TT_TEXT_COLUMN("name"),       TT_NS_COLUMN("time_ns"),
    TT_NS_COLUMN("upstream_ns"), TT_TEXT_COLUMN("depends_on"),
};

typedef struct {
    uint32_t site;
    tt_identity identity;
    int64_t time, upstream;
    TT_VEC(uint32_t) inputs;
} node;

typedef struct {
    uint32_t node; /* Plus one. */
    bool in_place; /* Its name says so. */
} open_op;

typedef struct {
    tt_query query;
    bool by_device;
    uint32_t step; /* TT_NONE until the first selected one is met. */
    TT_VEC(node) nodes;
    TT_VEC(open_op) ops;       /* By slot. */
    TT_VEC(uint32_t) of_track; /* The node that a thread is in, plus one. */
    tt_map makers;             /* By tensor, and the low half of its storage, since ids are used again. */
    tt_map writers;            /* By storage. */
    tt_map launches;
    size_t next;
    tt_buf text;
} graph;

static bool depend(graph *g, uint32_t at, uint32_t on)
{
    node *n = &g->nodes.at[at];
    for (size_t i = 0; i < n->inputs.len; i++)
        if (n->inputs.at[i] == on)
            return true;
    return on >= at || TT_PUSH(n->inputs, on);
}

static bool see_tensor(graph *g, const tt_event *event, const open_op *op)
{
    uint32_t at = op->node - 1;
    uint64_t storage = (uint64_t)event->value[TT_V_ADDRESS], tensor = (uint64_t)event->value[TT_V_TENSOR];
    uint32_t maker = tt_map_get(&g->makers, tensor, (uint32_t)storage), writer = tt_map_get(&g->writers, storage, 0);
    if (event->kind == TT_EV_OUTPUT)
        return tt_map_put(&g->makers, tensor, (uint32_t)storage, at) &&
               (!op->in_place || !storage || tt_map_put(&g->writers, storage, 0, at));
    /* Of a view and a write to its storage, the later has the earlier behind it, or has made it moot. */
    return depend(g, at, maker == TT_NONE ? writer : writer == TT_NONE ? maker : TT_MAX(maker, writer));
}

static bool see_op(graph *g, const tt_event *event, const tt_context *context)
{
    if (!TT_EXTEND(g->ops, (size_t)context->slot + 1) || !TT_EXTEND(g->of_track, (size_t)event->track + 1))
        return false;
    open_op *op = &g->ops.at[context->slot];
    if (event->kind == TT_EV_END) {
        if (op->node && context->outer == TT_NONE) {
            g->nodes.at[op->node - 1].time += g->by_device ? 0 : event->time - context->begin;
            g->of_track.at[event->track] = 0;
        }
        return true;
    }
    tt_str name = tt_site_name(&g->query.trace->names, event->site);
    *op = (open_op){context->outer == TT_NONE ? 0 : g->ops.at[context->outer].node, tt_str_ends(name, TT_STR("_"))};
    if (g->step == TT_NONE && tt_keeps_moment(&g->query, context->step, event->time) &&
        (event->has & TT_HAS_STEP || !(g->query.kinds & TT_KIND_BIT(TT_EV_ITER_START))))
        g->step = context->step;
    if (context->outer != TT_NONE || context->step != g->step || g->nodes.len > MOST_NODES)
        return true;
    g->of_track.at[event->track] = op->node = (uint32_t)g->nodes.len + 1;
    return TT_PUSH(g->nodes, (node){.site = event->site, .identity = context->identity});
}

static bool see_event(graph *g, const tt_event *event, const tt_context *context)
{
    if (context->kind == TT_EV_OP)
        return see_op(g, event, context);
    uint32_t inside = event->track < g->of_track.len ? g->of_track.at[event->track] : 0;
    if (tt_is_tensor(event->kind))
        return context->outer == TT_NONE || !g->ops.at[context->outer].node ||
               see_tensor(g, event, &g->ops.at[context->outer]);
    if (event->kind == TT_EV_ALLOC && context->step == g->step) {
        tt_map_take(&g->writers, (uint64_t)event->value[TT_V_ADDRESS], 0);
        return !inside || tt_map_put(&g->writers, (uint64_t)event->value[TT_V_ADDRESS], 0, inside - 1);
    }
    if (event->kind == TT_EV_CALL && context->kind && context->launch && inside)
        return tt_map_put(&g->launches, context->launch, 0, inside - 1);
    uint32_t launcher = event->kind == TT_EV_END && tt_is_device_work(context->kind)
                            ? tt_map_get(&g->launches, context->launch, 0)
                            : TT_NONE;
    if (launcher != TT_NONE && g->by_device)
        g->nodes.at[launcher].time += event->time - context->begin;
    return true;
}

static tt_status see(void *state, tt_query *query, tt_batch batch, tt_error *err)
{
    (void)query;
    for (size_t i = 0; i < batch.count; i++)
        TT_NEED(see_event(state, &batch.events[i], &batch.contexts[i]), err);
    return TT_OK;
}

/* What is reached in several ways counts once. Nodes are taken 64 at a time, as the bits of a word. */
static bool add_upstream(graph *g)
{
    uint64_t *reaches = malloc((g->nodes.len + 1) * sizeof *reaches);
    for (size_t first = 0; reaches && first < g->nodes.len; first += 64)
        for (size_t i = first; i < g->nodes.len; i++) {
            node *n = &g->nodes.at[i];
            reaches[i] = i < first + 64 ? UINT64_C(1) << (i - first) : 0;
            for (size_t k = 0; k < n->inputs.len; k++)
                reaches[i] |= n->inputs.at[k] >= first ? reaches[n->inputs.at[k]] : 0;
            for (uint64_t bits = reaches[i]; bits; bits &= bits - 1)
                n->upstream += g->nodes.at[first + (size_t)__builtin_ctzll(bits)].time;
        }
    free(reaches);
    return reaches != NULL;
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    graph *g = state;
    for (; g->next < g->nodes.len && !tt_table_full(table); g->next++) {
        const node *n = &g->nodes.at[g->next];
        tt_put_int(table, (int64_t)g->next);
        g->text.len = 0;
        tt_identity_text(&g->text, g->query.trace, tt_names_site(&g->query.trace->names, n->site)->name, n->identity);
        tt_put_text(table, tt_buf_view(&g->text));
        tt_put_int(table, n->time);
        tt_put_int(table, n->upstream);
        g->text.len = 0;
        for (size_t i = 0; i < n->inputs.len; i++)
            tt_buf_printf(&g->text, "%s%" PRIu32, i ? " " : "", n->inputs.at[i]);
        tt_put_text(table, tt_buf_view(&g->text));
        tt_row_end(table);
    }
    TT_NEED(!g->text.failed, err);
    tt_query_explain_empty(&g->query, table, "ops");
    return TT_OK;
}

static tt_status begin(void *state, tt_question *question, tt_error *err)
{
    graph *g = state;
    const tt_trace *trace = question->trace;
    tt_ranking clock = ((const tt_summary_opts *)question->opts)->clock;
    g->step = TT_NONE;
    g->by_device = tt_goes_by_device(trace, clock);
    TT_TRY(tt_question_choose_steps(question, TT_QUERY_TIMED | TT_QUERY_MAY_SKIP, err));
    TT_TRY(tt_profile_check(trace, TT_BY_NODE, clock, err));
    if (!tt_trace_has(trace, TT_EV_OUTPUT))
        return tt_fail_in(err, TT_NOT_RECORDED, trace->sources.at[0]->path,
                          "the trace does not say which tensors its ops read and made; 'tracetool record' does");
    question->observer = (tt_observer){.update = see, .state = g, .query = &g->query};
    return TT_OK;
}

static tt_status finish(void *state, tt_question *question, tt_error *err)
{
    graph *g = state;
    const char *path = question->trace->sources.at[0]->path;
    if (g->nodes.len > MOST_NODES)
        return tt_fail_in(err, TT_BAD_INPUT, path,
                          "the step has over %d outermost ops; --step-marker cuts shorter ones", MOST_NODES);
    if (g->step != TT_NONE && tt_query_step(&g->query, g->step)->numbered)
        tt_note(&g->query.notes, TT_NOTE_REMARK, "this is step %" PRId64 " of %s; --steps and --sess choose another",
                tt_query_step(&g->query, g->step)->number, tt_query_sess(&g->query, g->step).at);
    TT_NEED(add_upstream(g), err);
    return TT_OK;
}

static void release(void *state)
{
    graph *g = state;
    for (size_t i = 0; i < g->nodes.len; i++)
        free(g->nodes.at[i].inputs.at);
    TT_FREE_EACH(g->nodes.at, g->ops.at, g->of_track.at, g->text.at);
    tt_map_free(&g->makers);
    tt_map_free(&g->writers);
    tt_map_free(&g->launches);
}

const tt_analysis tt_graph_analysis = {
    .size = sizeof(graph),
    TT_COLUMNS(columns),
    .begin = begin,
    .finish = finish,
    .fill = fill,
    .release = release,
};
