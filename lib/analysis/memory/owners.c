#include "analysis/memory/owners.h"

#include "core/attribute.h"
#include "util/arrays.h"
#include "util/text.h"

const char *const tt_memory_kind_names[] = {"other",      "parameter", "gradient",  "optimizer state",
                                            "activation", "input",     "temporary", "(before the trace)"};

bool tt_owners_init(tt_owners *o, tt_replay *replay)
{
    const tt_trace *trace = replay->accounts.query->trace;
    *o = (tt_owners){.replay = replay, .sites = calloc(trace->names.sites.items.len, sizeof *o->sites)};
    return tt_flow_init(&o->flow, trace) && tt_locations_init(&o->places, &trace->names) && o->sites;
}

static uint32_t text_of(tt_owners *o, tt_str text)
{
    uint32_t id = tt_intern(&o->places.texts, text);
    o->failed |= id == TT_NONE;
    return id == TT_NONE ? 0 : id;
}

/* Of an op or a module, without what every such name starts with. */
static uint32_t name_of(tt_owners *o, uint32_t site)
{
    if (TT_UNLIKELY(!o->sites[site].module)) {
        tt_str name = tt_short_op_name(tt_site_name(o->places.names, site));
        tt_cut_prefix(&name, TT_MODULE_FRAME);
        o->sites[site].module = text_of(o, name) + 1;
    }
    return o->sites[site].module - 1;
}

/* A snapshot has no ops, but its stacks tell of them. */
static const tt_owner_site *allocation_site(tt_owners *o, uint32_t id)
{
    tt_owner_site *site = &o->sites[id];
    if (TT_LIKELY(site->op))
        return site;
    site->op = tt_locations_attribute(&o->places, id, TT_STR("op")) + 1;
    site->is_heap = tt_str_equal(tt_site_name(o->places.names, id), TT_STR("malloc"));
    tt_str kind = tt_locations_text(&o->places, tt_locations_attribute(&o->places, id, TT_STR("kind")));
    for (unsigned i = 0; i < TT_KIND_EARLIER; i++)
        site->kind = tt_str_equal(kind, tt_cstr(tt_memory_kind_names[i])) ? (uint8_t)i : site->kind;
    return site;
}

static uint32_t owner_of(tt_owners *o, tt_owner_key key)
{
    uint32_t names = tt_map_get(&o->names, key.op, key.module);
    if (names == TT_NONE && !tt_map_put(&o->names, key.op, key.module, names = (uint32_t)o->names.len))
        return TT_NONE;
    return TT_FIND_OR_PUSH(o->by_names, (uint64_t)names << 32 | key.place, key.account, o->all, (tt_owner){.key = key});
}

tt_owner_key tt_owners_key(tt_owners *o, const tt_event *event)
{
    tt_flow_thread *t = &o->flow.threads[event->track];
    const tt_node *forward = tt_flow_forward(&o->flow);
    uint32_t place = tt_location_of(&o->places, event->site);
    place = place || !t->frames.len ? place : tt_location_of(&o->places, t->frames.at[t->frames.len - 1].site);
    /* The heap's places are in PyTorch's own code. */
    t->tag = t->tag || !t->serial || allocation_site(o, event->site)->is_heap ? t->tag : place;
    /* In the backward pass it is the forward op's line, which is the one that its author can change. */
    return (tt_owner_key){.place = forward && forward->tag ? forward->tag : place,
                          .op = t->op ? name_of(o, t->op) : allocation_site(o, event->site)->op - 1,
                          .module = name_of(o, o->flow.origin.module)};
}

const tt_origin_of_block *tt_owners_born(tt_owners *o, uint32_t index, bool is_earlier)
{
    const tt_event *event = o->event;
    const tt_block *block = &o->replay->blocks.all.at[index];
    const tt_flow_thread *t = &o->flow.threads[event->track];
    const tt_owner_site *site = allocation_site(o, event->site);
    tt_owner_key key = is_earlier ? (tt_owner_key){0, tt_location_of(&o->places, event->site), site->op - 1, 0}
                                  : tt_owners_key(o, event);
    key.account = block->account;
    uint32_t owner = owner_of(o, key);
    if (owner == TT_NONE || !TT_EXTEND(o->blocks, (size_t)index + 1)) {
        o->failed = true;
        return NULL;
    }
    uint8_t phase = (uint8_t)tt_flow_phase(&o->flow, event->track, event->site);
    const tt_flow_process *process = tt_flow_process_of(&o->flow, event->track);
    o->all.at[owner].bytes = tt_plus(o->all.at[owner].bytes, block->size);
    o->all.at[owner].blocks++;
    o->blocks.at[index] = (tt_origin_of_block){.serial = ++o->born,
                                               .op = t->serial,
                                               .node = o->flow.origin.forward ? 0 : o->flow.origin.node,
                                               .size = block->size,
                                               .owner = owner,
                                               .track = event->track,
                                               .turn = process->turn - is_earlier,
                                               .step = process->steps,
                                               .phase = phase,
                                               .kind = site->kind};
    return &o->blocks.at[index];
}

const tt_origin_of_block *tt_owners_died(tt_owners *o, uint32_t index)
{
    if (o->failed)
        return NULL;
    const tt_origin_of_block *block = &o->blocks.at[index];
    tt_owner *owner = &o->all.at[block->owner];
    owner->bytes = tt_minus(owner->bytes, block->size);
    owner->blocks--;
    return block;
}

static void see_weight(tt_owners *o, const tt_event *event, uint32_t process)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    uint32_t index = tt_replay_find(o->replay, process, address);
    if (index != TT_NONE) {
        o->blocks.at[index].kind = TT_KIND_PARAMETER;
        o->blocks.at[index].weight_of = name_of(o, event->site);
    } else if (tt_map_get(&o->unseen_weights, address, process) == TT_NONE) {
        o->failed |= !tt_map_put(&o->unseen_weights, address, process, 0);
        o->unseen_bytes = tt_plus(o->unseen_bytes, tt_has_value(event, TT_V_SIZE) ? event->value[TT_V_SIZE] : 0);
    }
}

bool tt_owners_input_is_written(const tt_owners *o)
{
    const tt_event *input = o->event;
    tt_str op = tt_site_name(o->places.names, o->flow.threads[input->track].op);
    return tt_str_ends(op, TT_STR("_")) &&
           tt_str_equal(tt_attribute_json(o->places.names, input->site, TT_STR("index")), TT_STR("0"));
}

/* Of an outermost op. What was made ahead and is updated after the backward pass is a parameter if the forward pass
 * reads it, though it be in no module; or else an optimizer's state, as from a checkpoint. */
static void see_input(tt_owners *o, const tt_event *event, const tt_context *context, uint32_t process)
{
    const tt_flow_thread *t = &o->flow.threads[event->track];
    uint32_t index = tt_replay_find(o->replay, process, (uint64_t)event->value[TT_V_ADDRESS]);
    if (index == TT_NONE)
        return;
    tt_origin_of_block *block = &o->blocks.at[index];
    o->input = block;
    block->is_read_forward |= t->phase == TT_IN_FORWARD;
    block->is_detached |= tt_meaning_of(o->flow.trace, t->op)->is_detach;
    if (t->phase != TT_IN_OPTIMIZER || block->phase >= TT_IN_FORWARD || block->kind == TT_KIND_PARAMETER ||
        !tt_owners_input_is_written(o))
        return;
    if (block->is_read_forward)
        block->kind = TT_KIND_PARAMETER;
    else if (context->in_phase_range)
        block->kind = TT_KIND_OPTIMIZER;
}

void tt_owners_see(tt_owners *o, const tt_event *event, const tt_context *context)
{
    o->event = event;
    o->input = NULL;
    o->failed |= !tt_flow_see(&o->flow, event, context) || o->places.failed;
    if (o->failed || (event->kind != TT_EV_WEIGHT && event->kind != TT_EV_INPUT) || !o->follows_blocks)
        return;
    uint32_t process = o->places.names->tracks.at[event->track].process;
    const tt_flow_thread *t = &o->flow.threads[event->track];
    if (event->kind == TT_EV_WEIGHT)
        see_weight(o, event, process);
    else if (t->serial && t->slot == context->outer && o->born)
        see_input(o, event, context, process);
}

/* What a phase makes for later ones is what it is there for; the rest is its scratch. */
tt_memory_kind tt_kind_of(const tt_owners *o, const tt_origin_of_block *block, bool has_died)
{
    static const tt_memory_kind lasting[] = {[TT_IN_NO_PHASE] = TT_KIND_OTHER,
                                             [TT_IN_DATA] = TT_KIND_INPUT,
                                             [TT_IN_FORWARD] = TT_KIND_ACTIVATION,
                                             [TT_IN_BACKWARD] = TT_KIND_GRADIENT,
                                             [TT_IN_OPTIMIZER] = TT_KIND_OPTIMIZER};
    if (block->kind)
        return block->kind;
    if (has_died && block->op && block->op == o->flow.threads[block->track].serial)
        return TT_KIND_TEMPORARY;
    uint32_t turn = tt_flow_process_of(&o->flow, block->track)->turn;
    if (!has_died || turn != block->turn || block->phase < TT_IN_FORWARD)
        return lasting[block->phase];
    return block->phase == TT_IN_FORWARD ? TT_MEMORY_KINDS : TT_KIND_TEMPORARY;
}

tt_memory_kind tt_settle_kind(const tt_owners *o, uint32_t track, tt_memory_kind kind)
{
    bool trains = tt_flow_process_of(&o->flow, track)->has_backward;
    if (kind != TT_MEMORY_KINDS)
        return kind;
    return trains ? TT_KIND_TEMPORARY : TT_KIND_ACTIVATION;
}

void tt_owners_free(tt_owners *o)
{
    tt_flow_free(&o->flow);
    tt_locations_free(&o->places);
    tt_map_free(&o->by_names);
    tt_map_free(&o->names);
    tt_map_free(&o->unseen_weights);
    free(o->all.at);
    free(o->blocks.at);
    free(o->sites);
}
