#include "adapters/cupti/graphs.h"

#include <pthread.h>
#include <stdio.h>

#include "base/map.h"

/* Nodes are never forgotten, since the records of their work may come after they have gone. */
enum { MOST_NODES = 1 << 20 };

static struct {
    const tt_cupti *cupti;
    CUpti_SubscriberHandle subscriber;
    bool is_watching;
    pthread_mutex_t lock; /* Guards the other fields. */
    TT_VEC(tt_node_origin) origins;
    tt_map by_node;
} graphs = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool add_node(uint64_t node, CUgraphNodeType type)
{
    static _Thread_local struct {
        uint64_t call;
        uint32_t nodes;
    } latest;
    tt_whereabouts here = tt_get_whereabouts();
    bool is_work =
        type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET;
    if (!is_work || (!here.op.id && !here.module.id) || tt_map_get(&graphs.by_node, node, 0) != TT_NONE)
        return true;
    latest.nodes = latest.call == here.call ? latest.nodes + 1 : 0;
    latest.call = here.call;
    return TT_PUSH(graphs.origins, (tt_node_origin){here.op, here.module, latest.nodes}) &&
           tt_map_put(&graphs.by_node, node, 0, (uint32_t)graphs.origins.len - 1);
}

/* The copy may have been announced as new, in whatever op instantiates the graph. */
static bool copy_node(uint64_t node, uint64_t original)
{
    uint32_t origin = tt_map_get(&graphs.by_node, original, 0);
    tt_map_take(&graphs.by_node, node, 0);
    return origin == TT_NONE || tt_map_put(&graphs.by_node, node, 0, origin);
}

static void on_resource(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details)
{
    const tt_cupti *c = context;
    bool is_copy = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
    if (domain != CUPTI_CB_DOMAIN_RESOURCE || (!is_copy && id != CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED))
        return;
    const CUpti_GraphData *data = ((const CUpti_ResourceData *)details)->resourceDescriptor;
    uint64_t node = 0, original = 0;
    if (!data || c->node_id(data->node, &node) != CUPTI_SUCCESS ||
        (is_copy && c->node_id(data->originalNode, &original) != CUPTI_SUCCESS))
        return;
    pthread_mutex_lock(&graphs.lock);
    bool ok = TT_MAX(graphs.by_node.len, graphs.origins.len) < MOST_NODES &&
              (is_copy ? copy_node(node, original) : add_node(node, data->nodeType));
    pthread_mutex_unlock(&graphs.lock);
    if (!ok)
        tt_tell_of_too_many_nodes();
}

void tt_graphs_watch(const tt_cupti *c, bool is_light)
{
    const char *wanted = secure_getenv("TRACETOOL_CUDA_GRAPHS");
    if (!wanted || !*wanted)
        return;
    static const char action[] = "tell of graphs";
    tt_why why = {"CUPTI lacks the functions"};
    if (is_light)
        snprintf(why.text, sizeof why.text, "the level 'light' records each graph as a whole");
    graphs.cupti = c;
    graphs.is_watching = !is_light && c->node_id && c->switch_callback &&
                         tt_cupti_did(c, c->subscribe(&graphs.subscriber, on_resource, (void *)c), action, &why);
    bool ok = graphs.is_watching;
    const CUpti_CallbackId ids[] = {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED};
    for (size_t i = 0; ok && i < TT_COUNT(ids); i++)
        ok = tt_cupti_did(c, c->switch_callback(1, graphs.subscriber, CUPTI_CB_DOMAIN_RESOURCE, ids[i]), action, &why);
    if (ok) {
        tt_follow_whereabouts();
        return;
    }
    char text[sizeof why + 64];
    snprintf(text, sizeof text, "the work of CUDA graphs is not charged to its ops: %s", why.text);
    tt_notice("cuda.graphs", text);
    tt_graphs_unwatch();
}

void tt_graphs_unwatch(void)
{
    if (graphs.is_watching)
        graphs.cupti->unsubscribe(graphs.subscriber);
    graphs.is_watching = false;
}

tt_node_origin tt_graph_node_origin(uint64_t node)
{
    pthread_mutex_lock(&graphs.lock);
    uint32_t at = tt_map_get(&graphs.by_node, node, 0);
    tt_node_origin origin = at == TT_NONE ? (tt_node_origin){0} : graphs.origins.at[at];
    pthread_mutex_unlock(&graphs.lock);
    return origin;
}
