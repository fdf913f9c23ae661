#include "analysis/memory/carried.h"

#include "util/arrays.h"

/* The op added to a graph that no backward pass has gone through. */
static bool made_open_graph(const tt_owners *o, uint64_t op, uint64_t number)
{
    const tt_node *node = tt_flow_node(&o->flow, number);
    return node && node->op == op && node->was_made && !node->ran_backward;
}

static bool count_last_op(tt_carried *c, const tt_owners *o)
{
    if (!made_open_graph(o, c->op, c->node))
        return true;
    uint32_t index = TT_FIND_OR_PUSH(c->by_owner, c->op_owner, 0, c->counts, (tt_carries){0});
    if (index == TT_NONE)
        return false;
    tt_carries *count = &c->counts.at[index];
    if (count->last_step != c->op_step + 1)
        count->steps++;
    count->last_step = c->op_step + 1;
    if (count->steps > c->steps) {
        c->steps = count->steps;
        c->owner = c->op_owner;
    }
    return true;
}

bool tt_carried_see(tt_carried *c, const tt_owners *o, const tt_origin_of_block *block)
{
    const tt_flow_thread *t = &o->flow.threads[o->event->track];
    uint32_t step = tt_flow_process_of(&o->flow, o->event->track)->steps;
    if (block->step == step || !o->flow.origin.node || o->flow.origin.forward || block->kind || t->serial == c->op)
        return true;
    bool has_graph = !block->is_detached && made_open_graph(o, block->op, block->node);
    if (!has_graph && !tt_owners_input_is_written(o))
        return true;
    if (!count_last_op(c, o))
        return false;
    c->op = t->serial;
    c->node = o->flow.origin.node;
    c->op_owner = block->owner;
    c->op_step = step;
    return true;
}

void tt_carried_free(tt_carried *c)
{
    tt_map_free(&c->by_owner);
    free(c->counts.at);
}
