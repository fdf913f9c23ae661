#include "analysis/memory/chunk_owners.h"

#include "util/arrays.h"

static void learn_fate(tt_chunk_owners *c, const tt_origin_of_block *block, bool has_died)
{
    if (block->serial > c->born_by_map)
        return;
    tt_block_fate fate = {block->weight_of, block->track, (uint8_t)tt_kind_of(&c->owners, block, has_died)};
    c->owners.failed |= TT_FIND_OR_PUSH(c->by_serial, block->serial, 0, c->fates, fate) == TT_NONE;
}

static void born(void *context, uint32_t index, bool is_earlier)
{
    tt_chunk_owners *c = context;
    tt_owners_born(&c->owners, index, is_earlier);
}

static void died(void *context, uint32_t index)
{
    tt_chunk_owners *c = context;
    const tt_origin_of_block *block = tt_owners_died(&c->owners, index);
    if (block && c->is_learning)
        learn_fate(c, block, true);
}

static bool start(tt_chunk_owners *c, tt_query *query)
{
    if (!tt_replay_init(&c->replay, query, true) || !tt_owners_init(&c->owners, &c->replay))
        return false;
    c->replay.watcher = (tt_replay_watcher){.context = c, .born = born, .died = died};
    c->replay.accounts.are_plain = true; /* Only the blocks are of use here. */
    c->owners.follows_blocks = true;
    return true;
}

bool tt_chunk_owners_see(tt_chunk_owners *c, const tt_event *event, const tt_context *context)
{
    tt_owners_see(&c->owners, event, context);
    if (c->map_kinds >> event->kind & 1)
        c->born_by_map = c->owners.born;
    if (!c->owners.failed && TT_REPLAY_KINDS >> event->kind & 1 && !tt_replay_see(&c->replay, event, context))
        return false;
    return !c->owners.failed;
}

static tt_status update(void *state, tt_query *query, tt_batch batch, tt_error *err)
{
    (void)query;
    for (size_t i = 0; i < batch.count; i++)
        TT_NEED(tt_chunk_owners_see(state, &batch.events[i], &batch.contexts[i]), err);
    return TT_OK;
}

tt_status tt_chunk_owners_begin(tt_chunk_owners *c, tt_query *query, uint64_t map_kinds, tt_error *err)
{
    c->map_kinds = map_kinds;
    c->is_learning = true;
    TT_NEED(start(c, query), err);
    tt_needs needs = {.time_order = true, .phases = true};
    TT_TRY(tt_pass_run(&(tt_observer){.update = update, .state = c, .query = query, .needs = needs}, 1, err));
    for (size_t i = 0; i < c->replay.blocks.all.len; i++)
        if (c->replay.blocks.all.at[i].state == TT_BLOCK_LIVE)
            learn_fate(c, &c->owners.blocks.at[i], false);
    TT_NEED(!c->owners.failed, err);
    c->is_learning = false;
    for (size_t i = 0; i < c->fates.len; i++)
        c->fates.at[i].kind = (uint8_t)tt_settle_kind(&c->owners, c->fates.at[i].track, c->fates.at[i].kind);
    c->texts = c->owners.places.texts;
    c->owners.places.texts = (tt_interner){0};
    tt_owners_free(&c->owners);
    tt_replay_free(&c->replay);
    c->owners = (tt_owners){0};
    TT_NEED(start(c, query), err);
    return TT_OK;
}

uint32_t tt_chunk_owners_find(const tt_chunk_owners *c, uint32_t process, uint32_t site, uint64_t address)
{
    const tt_replay *r = &c->replay;
    uint64_t name = tt_allocator_key(tt_names_site(c->owners.places.names, site));
    uint32_t allocator = tt_map_get(&r->allocators.by_name, name, process);
    if (allocator == TT_NONE) /* A recorded map may not name its allocator as the allocations do. */
        return tt_replay_find(r, process, address);
    uint32_t index = tt_map_get(&r->blocks.by_address, address, allocator);
    return index != TT_NONE && r->blocks.all.at[index].state == TT_BLOCK_LIVE ? index : TT_NONE;
}

void tt_put_chunk_owner(tt_table *table, const tt_chunk_owners *c, uint32_t index)
{
    const tt_locations *places = &c->owners.places;
    const tt_origin_of_block *block = index == TT_NONE ? NULL : &c->owners.blocks.at[index];
    tt_owner_key key = block ? c->owners.all.at[block->owner].key : (tt_owner_key){0};
    uint32_t known = block ? tt_map_get(&c->by_serial, block->serial, 0) : TT_NONE;
    const tt_block_fate *fate = known == TT_NONE ? NULL : &c->fates.at[known];
    tt_location place = tt_location_at(places, key.place);
    tt_put_text(table, fate ? tt_cstr(tt_memory_kind_names[fate->kind]) : TT_STR(""));
    tt_put_text(table, tt_locations_text(places, key.op));
    tt_put_text(table, fate && fate->weight_of ? tt_intern_get(&c->texts, fate->weight_of)
                                               : tt_locations_text(places, key.module));
    tt_put_text(table, tt_locations_text(places, place.file));
    tt_put_int_if(table, place.line, place.line);
    tt_put_text(table, tt_locations_text(places, key.library));
}

void tt_chunk_owners_free(tt_chunk_owners *c)
{
    tt_owners_free(&c->owners);
    tt_replay_free(&c->replay);
    tt_interner_free(&c->texts);
    tt_map_free(&c->by_serial);
    free(c->fates.at);
}
