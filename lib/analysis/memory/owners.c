#include "analysis/memory/owners.h"

#include "core/attribute.h"
#include "util/arrays.h"
#include "util/text.h"

const char *const tt_memory_kind_names[] = {
    [TT_KIND_OTHER] = "other",           [TT_KIND_PARAMETER] = "parameter",
    [TT_KIND_GRADIENT] = "gradient",     [TT_KIND_OPTIMIZER] = "optimizer state",
    [TT_KIND_ACTIVATION] = "activation", [TT_KIND_INPUT] = "input",
    [TT_KIND_TEMPORARY] = "temporary",   [TT_KIND_COMMUNICATION] = "communication buffer",
    [TT_KIND_KV_CACHE] = "kv cache",     [TT_KIND_EARLIER] = "(before the trace)",
};

bool tt_owners_init(tt_owners *o, tt_replay *replay)
{
    const tt_trace *trace = replay->accounts.query->trace;
    *o = (tt_owners){.replay = replay, .sites = calloc(trace->names.sites.items.len, sizeof *o->sites)};
    return tt_flow_init(&o->flow, trace) && tt_locations_init(&o->places, &trace->names) &&
           tt_uses_init(&o->uses, trace) && o->sites;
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

/* As in "_save (trainer.py:4012)". */
static uint32_t library_of(tt_owners *o, uint32_t site)
{
    uint32_t function = tt_locations_attribute(&o->places, site, TT_STR(TT_LIBRARY_FUNCTION));
    if (!function)
        return 0;
    uint32_t file = tt_locations_attribute(&o->places, site, TT_STR(TT_LIBRARY_FILE));
    tt_str line = tt_attribute_json(o->places.names, site, TT_STR(TT_LIBRARY_LINE));
    tt_buf words = {0};
    tt_buf_str(&words, tt_locations_text(&o->places, function));
    tt_buf_str(&words, TT_STR(" ("));
    tt_buf_str(&words, tt_last_name(tt_locations_text(&o->places, file)));
    tt_buf_str(&words, line.len ? TT_STR(":") : TT_STR(""));
    tt_buf_str(&words, line);
    tt_buf_byte(&words, ')');
    o->failed |= words.failed;
    uint32_t text = text_of(o, tt_buf_view(&words));
    free(words.at);
    return text;
}

/* A snapshot has no ops, but its stacks tell of them. */
static const tt_owner_site *allocation_site(tt_owners *o, uint32_t id)
{
    tt_owner_site *site = &o->sites[id];
    if (TT_LIKELY(site->op))
        return site;
    site->op = tt_locations_attribute(&o->places, id, TT_STR("op")) + 1;
    site->library = library_of(o, id);
    site->is_heap = tt_str_equal(tt_site_name(o->places.names, id), TT_STR("malloc"));
    tt_str kind = tt_locations_text(&o->places, tt_locations_attribute(&o->places, id, TT_STR("kind")));
    for (unsigned i = 0; i < TT_KIND_EARLIER; i++)
        site->kind = tt_str_equal(kind, tt_cstr(tt_memory_kind_names[i])) ? (uint8_t)i : site->kind;
    return site;
}

static uint32_t owner_of(tt_owners *o, tt_owner_key key)
{
    uint64_t caller = (uint64_t)key.library << 32 | key.op;
    uint32_t names = tt_map_get(&o->names, caller, key.module);
    if (names == TT_NONE && !tt_map_put(&o->names, caller, key.module, names = (uint32_t)o->names.len))
        return TT_NONE;
    return TT_FIND_OR_PUSH(o->by_names, (uint64_t)names << 32 | key.place, key.account, o->all, (tt_owner){.key = key});
}

tt_owner_key tt_owners_key(tt_owners *o, const tt_event *event)
{
    tt_flow_thread *t = &o->flow.threads[event->track];
    const tt_node *forward = tt_flow_forward(&o->flow);
    uint32_t place = tt_location_of(&o->places, event->site);
    place = place || !t->frames.len ? place : tt_location_of(&o->places, t->frames.at[t->frames.len - 1].site);
    const tt_owner_site *site = allocation_site(o, event->site);
    tt_flow_tag tag = {place, site->library};
    if (!t->tag.place && t->serial && !site->is_heap) /* The heap's places are in PyTorch's own code. */
        t->tag = tag;
    /* In the backward pass it is the forward op's line, which is the one that its author can change. */
    if (forward && forward->tag.place)
        tag = forward->tag;
    return (tt_owner_key){.place = tag.place,
                          .op = t->op ? name_of(o, t->op) : site->op - 1,
                          .module = name_of(o, o->flow.origin.module),
                          .library = tag.library};
}

/* TT_KIND_OTHER unless what its thread is doing settles it. */
static tt_memory_kind kind_by_maker(const tt_use_thread *t)
{
    if (t->range.use == TT_USE_UNSHARD_RANGE)
        return TT_KIND_PARAMETER;
    return t->range.slot || t->collective.slot ? TT_KIND_COMMUNICATION : TT_KIND_OTHER;
}

const tt_origin_of_block *tt_owners_born(tt_owners *o, uint32_t index, bool is_earlier)
{
    const tt_event *event = o->event;
    const tt_block *block = &o->replay->blocks.all.at[index];
    const tt_flow_thread *t = &o->flow.threads[event->track];
    const tt_owner_site *site = allocation_site(o, event->site);
    tt_owner_key key = is_earlier ? (tt_owner_key){.place = tt_location_of(&o->places, event->site), .op = site->op - 1}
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
    o->all.at[owner].grows_cache |= t->serial && t->serial == o->uses.threads[event->track].cache_op;
    o->blocks.at[index] = (tt_origin_of_block){
        .serial = ++o->born,
        .op = t->serial,
        .node = o->flow.origin.forward ? 0 : o->flow.origin.node,
        .size = block->size,
        .owner = owner,
        .track = event->track,
        .turn = process->turn - is_earlier,
        .step = process->steps,
        .phase = phase,
        .is_blank = o->uses.threads[event->track].aten.use == TT_USE_BLANK,
        .kind = site->kind || is_earlier ? site->kind : (uint8_t)kind_by_maker(&o->uses.threads[event->track])};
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
    uint32_t index = tt_replay_find(o->replay, process, (uint64_t)event->value[TT_V_ADDRESS]);
    if (index == TT_NONE) {
        o->failed |= !tt_count_unseen_weight(&o->unseen, event, process);
        return;
    }
    tt_origin_of_block *block = &o->blocks.at[index];
    if (block->kind != TT_KIND_KV_CACHE) /* A cache may be a module's buffer. */
        block->kind = TT_KIND_PARAMETER;
    block->weight_of = name_of(o, event->site);
}

static bool is_first_input(const tt_owners *o, const tt_event *input)
{
    return tt_str_equal(tt_attribute_json(o->places.names, input->site, TT_STR("index")), TT_STR("0"));
}

bool tt_owners_input_is_written(const tt_owners *o)
{
    tt_str op = tt_site_name(o->places.names, o->flow.threads[o->event->track].op);
    return tt_str_ends(op, TT_STR("_")) && is_first_input(o, o->event);
}

/* Attention that lengthens what an earlier call of the model made, or stores into what was there before this call,
 * keeps a cache. One that is lengthened is replaced each time, so it is its makers that are marked. */
static void see_attentions_input(tt_owners *o, tt_origin_of_block *block)
{
    uint32_t track = o->event->track;
    if (block->serial > o->uses.threads[track].born_before_model)
        return;
    tt_use use = tt_use_of(&o->uses, o->flow.threads[track].op);
    tt_owner *owner = &o->all.at[block->owner];
    if (use == TT_USE_STORE && tt_owners_input_is_written(o)) {
        block->kind = TT_KIND_KV_CACHE;
    } else if (use == TT_USE_APPEND) {
        tt_use made_by = tt_use_of_name(tt_locations_text(&o->places, owner->key.op));
        if (made_by != TT_USE_APPEND && made_by != TT_USE_REORDER)
            return;
        owner->grows_cache = true;
        o->uses.threads[track].cache_op = o->flow.threads[track].serial;
    }
}

/* What is made blank and then given to a collective is there for that, unlike a gradient that is reduced in place. */
static void see_collectives_input(tt_owners *o, const tt_event *event, uint32_t process)
{
    uint32_t index = tt_replay_find(o->replay, process, (uint64_t)event->value[TT_V_ADDRESS]);
    bool is_result = o->uses.threads[event->track].collective.use == TT_USE_REDUCE_SCATTER && is_first_input(o, event);
    if (index != TT_NONE && !is_result && o->blocks.at[index].is_blank && !o->blocks.at[index].kind)
        o->blocks.at[index].kind = TT_KIND_COMMUNICATION;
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
    if (t->phase == TT_IN_FORWARD && o->uses.attends[o->flow.origin.module])
        see_attentions_input(o, block);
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
    if (o->failed || !o->follows_blocks)
        return;
    if (event->kind >= TT_EV_END && context->kind)
        tt_uses_see(&o->uses, &o->flow, event, o->born);
    if (event->kind != TT_EV_WEIGHT && event->kind != TT_EV_INPUT)
        return;
    uint32_t process = o->places.names->tracks.at[event->track].process;
    const tt_flow_thread *t = &o->flow.threads[event->track];
    if (event->kind == TT_EV_WEIGHT)
        see_weight(o, event, process);
    else if (context->outer != TT_NONE && context->outer + 1 == o->uses.threads[event->track].collective.slot)
        see_collectives_input(o, event, process);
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
    const tt_use_thread *maker = &o->uses.threads[block->track];
    bool dies_in_its_call = has_died && maker->model.slot && block->serial > maker->born_before_model;
    if (o->all.at[block->owner].grows_cache && !dies_in_its_call)
        return TT_KIND_KV_CACHE;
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
    tt_map_free(&o->unseen.seen);
    tt_uses_free(&o->uses);
    free(o->all.at);
    free(o->blocks.at);
    free(o->sites);
}
