#include "analysis/predict/trials.h"

#include "core/attribute.h"

enum { BATCH_ACTIONS = 1 << 13, FETCH_AHEAD = 16, MOST_PRIVATE = UINT16_MAX - TT_FIRST_PRIVATE };

static void take_peaks(tt_trial *t)
{
    t->peak_allocated = TT_MAX(t->peak_allocated, t->cache.allocated);
    t->peak_reserved = TT_MAX(t->peak_reserved, t->cache.reserved);
    t->peak_segments = TT_MAX(t->peak_segments, t->cache.segments);
}

static void ask(tt_trial *t, const tt_action *action)
{
    tt_cache *c = &t->cache;
    bool is_granted =
        tt_cache_allocate(c, action->request, action->size, action->stream, t->offer.address, t->offer.size);
    t->offer.size = 0;
    if (action->is_inside)
        take_peaks(t);
    t->requests += action->address != 0;
    t->placed_alike += is_granted && action->address && tt_cache_address(c, action->request) == action->address;
    if (action->kind == TT_ASK_IN_VAIN)
        tt_cache_reuse(c, action->request);
    if (TT_LIKELY(is_granted))
        return;
    if (!t->has_failed)
        t->failure = *action;
    t->has_failed = true;
    t->is_over = action->kind == TT_ASK;
}

static void run_trial(tt_task *task)
{
    tt_trial *t = (tt_trial *)task;
    for (const tt_action *action = t->actions->at; action < TT_END(*t->actions) && !t->is_over; action++) {
        __builtin_prefetch(action + FETCH_AHEAD);
        t->cache.now = action->time;
        if (action->kind <= TT_ASK_IN_VAIN)
            ask(t, action);
        else if (action->kind == TT_FREE)
            tt_cache_free(&t->cache, action->request);
        else if (action->kind == TT_REUSE)
            tt_cache_reuse(&t->cache, action->request);
        else if (action->kind == TT_GIVE_UP)
            tt_cache_give_up(&t->cache, action->stream);
        else if (action->kind == TT_EMPTY)
            tt_cache_empty(&t->cache);
        else
            t->offer = *action;
    }
}

static void wait_for(tt_trials *all, tt_device_trials *d)
{
    for (tt_trial *t = d->trials.at; t < TT_END(d->trials); t++) {
        tt_pool_wait(all->query->trace->pool, &t->task);
        all->failed |= t->cache.failed;
    }
}

/* The models run on other cores while the next actions are gathered. */
static void hand_over(tt_trials *all, tt_device_trials *d)
{
    wait_for(all, d);
    tt_actions spare = d->running;
    d->running = d->gathered;
    d->gathered = (tt_actions){spare.at, 0, spare.cap};
    for (tt_trial *t = d->trials.at; t < TT_END(d->trials); t++)
        tt_pool_start(all->query->trace->pool, &t->task, run_trial);
}

static inline __attribute__((always_inline)) void act(tt_trials *all, tt_device_trials *d, tt_action action)
{
    if (TT_UNLIKELY(!TT_RESERVE(d->gathered, d->gathered.len + FETCH_AHEAD + 1))) {
        all->failed = true;
        return;
    }
    action.time = all->event->time;
    __builtin_prefetch(&d->gathered.at[d->gathered.len + FETCH_AHEAD], 1); /* Another core has had it last. */
    d->gathered.at[d->gathered.len++] = action;
    if (TT_UNLIKELY(d->gathered.len == BATCH_ACTIONS))
        hand_over(all, d);
}

static uint16_t stream_of(tt_trials *all, uint32_t site)
{
    if (TT_UNLIKELY(!all->stream_of_site.at[site])) {
        const tt_names *names = &all->query->trace->names;
        tt_str pool = tt_attribute_json(names, site, TT_STR("private_pool"));
        uint64_t name = tt_hash(tt_attribute_json(names, site, TT_STR("stream")));
        tt_map *numbers = pool.len ? &all->private_streams : &all->streams;
        uint32_t number = tt_map_get(numbers, name, (uint32_t)tt_hash(pool));
        if (number == TT_NONE) {
            number = pool.len ? TT_FIRST_PRIVATE + (uint32_t)numbers->len % MOST_PRIVATE
                              : (uint32_t)numbers->len % TT_FIRST_PRIVATE;
            all->failed |= !tt_map_put(numbers, name, (uint32_t)tt_hash(pool), number);
        }
        all->stream_of_site.at[site] = number + 1;
    }
    return (uint16_t)(all->stream_of_site.at[site] - 1);
}

/* How many of the private segments start at this address or before. */
static size_t private_up_to(const tt_trials *all, uint32_t allocator, uint64_t address)
{
    size_t low = 0, high = all->private_segments.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const tt_private_segment *it = &all->private_segments.at[middle];
        if (it->allocator < allocator || (it->allocator == allocator && it->address <= address))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static tt_private_segment *private_segment_at(const tt_trials *all, uint32_t allocator, uint64_t address)
{
    size_t count = private_up_to(all, allocator, address);
    tt_private_segment *it = count ? &all->private_segments.at[count - 1] : NULL;
    return it && it->allocator == allocator && address - it->address < it->size ? it : NULL;
}

/* A request does not name its pool, but the segment that it lies in does. */
static void follow_private_segments(tt_trials *all, uint32_t allocator, const tt_event *event)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    tt_private_segment *old = private_segment_at(all, allocator, address);
    if (old)
        old->size = address - old->address;
    uint16_t stream = stream_of(all, event->site);
    if (event->kind != TT_EV_SEGMENT_ALLOC || stream < TT_FIRST_PRIVATE)
        return;
    tt_private_segment it = {address, (uint64_t)event->value[TT_V_SIZE], allocator, stream};
    size_t at = private_up_to(all, allocator, address), count = all->private_segments.len;
    all->failed |= !TT_PUSH(all->private_segments, it);
    if (all->failed)
        return;
    memmove(all->private_segments.at + at + 1, all->private_segments.at + at, (count - at) * sizeof it);
    all->private_segments.at[at] = it;
}

/* Request 0 is for what has no block in the replay. */
static uint32_t request_of(uint32_t block)
{
    return block + 1;
}

static tt_device_trials *device_of(const tt_trials *all, uint32_t block)
{
    uint32_t allocator = all->replay.blocks.all.at[block].allocator;
    tt_device_trials *d = allocator < all->devices.len ? all->devices.at[allocator] : NULL;
    return d && d->is_used ? d : NULL;
}

static void born(void *context, uint32_t index, bool is_earlier)
{
    (void)is_earlier;
    tt_trials *all = context;
    const tt_block *block = &all->replay.blocks.all.at[index];
    tt_device_trials *d = device_of(all, index);
    const tt_private_segment *segment = private_segment_at(all, block->allocator, block->address);
    if (d)
        act(all, d,
            (tt_action){block->requested, 0, all->marks, block->address, request_of(index),
                        segment ? segment->stream : stream_of(all, all->event->site), TT_ASK,
                        tt_replay_is_inside(&all->replay, block->session)});
}

static void died(void *context, uint32_t index)
{
    tt_trials *all = context;
    tt_device_trials *d = device_of(all, index);
    if (d && all->replay.allocators.all.at[all->replay.blocks.all.at[index].allocator].is_cached)
        act(all, d, (tt_action){.kind = TT_FREE, .request = request_of(index)});
}

static void reusable(void *context, uint32_t index)
{
    tt_device_trials *d = device_of(context, index);
    if (d)
        act(context, d, (tt_action){.kind = TT_REUSE, .request = request_of(index)});
}

static void allocate_anew(tt_trial *t, uint32_t request, int64_t size, uint32_t stream, bool is_pending)
{
    if (!t->is_over)
        ask(t, &(tt_action){.size = size, .request = request, .stream = (uint16_t)stream, .kind = TT_ASK});
    if (is_pending)
        tt_cache_free(&t->cache, request);
}

/* Gives a model the allocator's present state: its very segments, or only its blocks. */
static void take_state(tt_trials *all, uint32_t allocator, tt_trial *t)
{
    const tt_allocator *a = &all->replay.allocators.all.at[allocator];
    const tt_blocks *blocks = &all->replay.blocks;
    for (const tt_segment *segment = a->segments.at; segment < TT_END(a->segments); segment++) {
        uint32_t stream = tt_map_get(&all->segment_streams, segment->address, allocator), before = TT_NONE;
        if (stream == TT_NONE)
            stream = 0;
        /* A graph's replay needs the blocks that its capture freed. */
        bool is_afresh = t->is_afresh && stream < TT_FIRST_PRIVATE;
        for (uint32_t at = tt_map_get(&blocks->by_address, segment->address, allocator); at != TT_NONE;
             at = blocks->all.at[at].after) {
            const tt_block *b = &blocks->all.at[at];
            tt_cell cell = {.address = b->address,
                            .size = b->size,
                            .pool = 2 * stream + (b->pool == TT_POOL_LARGE),
                            .request = request_of(at),
                            .state = b->state == TT_BLOCK_FREE   ? TT_CELL_FREE
                                     : b->state == TT_BLOCK_LIVE ? TT_CELL_LIVE
                                                                 : TT_CELL_PENDING,
                            .is_expandable = b->is_expandable};
            if (!is_afresh)
                before = tt_cache_restore(&t->cache, cell, before);
            else if (b->state != TT_BLOCK_FREE)
                allocate_anew(t, cell.request, b->requested, stream, b->state == TT_BLOCK_PENDING);
        }
    }
    for (uint32_t at = 0; at < blocks->all.len; at++) {
        const tt_block *b = &blocks->all.at[at];
        if (b->state >= TT_BLOCK_LIVE && b->allocator == allocator && !b->in_segment)
            allocate_anew(t, request_of(at), b->requested, 0, b->state == TT_BLOCK_PENDING);
    }
}

/* torch.profiler's first totals tell of memory from before its trace. It stays, as one block that nothing frees. */
static void take_unlisted(const tt_event *first, tt_trial *t)
{
    int64_t size = tt_has_value(first, TT_V_SIZE) && first->kind != TT_EV_REQUEST_FAILED ? first->value[TT_V_SIZE] : 0;
    int64_t before = first->kind == TT_EV_FREE ? tt_plus(first->value[TT_V_ALLOCATED], size)
                                               : tt_minus(first->value[TT_V_ALLOCATED], size);
    if (!tt_has_value(first, TT_V_ALLOCATED) || before <= 0)
        return;
    allocate_anew(t, 0, TT_MIN(before, TT_MOST_BYTES), 0, false);
    if (t->cache.of_request.len)
        t->cache.of_request.at[0] = 0;
}

static bool is_chosen(const tt_trials *all, const tt_allocator *a)
{
    const tt_query *q = all->query;
    const tt_select *given = &q->selection.given;
    tt_str device = tt_intern_get(&all->replay.accounts.devices, a->device);
    bool is_helper = tt_trace_has(q->trace, TT_EV_ITER_START) && !a->is_cached &&
                     !(q->trace->sources.at[a->process]->kinds & TT_KIND_BIT(TT_EV_ITER_START));
    bool is_kept = q->steps.sessions_span_sources || q->sessions_kept[q->steps.session_of_track[all->event->track]];
    return a->is_wanted && is_kept && (given->sess.count || !is_helper) &&
           (given->device.count || tt_is_main_device(&all->replay.allocators, device));
}

static int64_t capacity_of(const tt_trials *all, const tt_allocator *a)
{
    const tt_trace *trace = all->query->trace;
    uint32_t found =
        tt_map_get(&all->capacities, tt_allocator_key(tt_names_site(&trace->names, all->event->site)), a->process);
    if (all->capacity || found != TT_NONE)
        return all->capacity ? all->capacity : (int64_t)found << 20;
    /* "NVIDIA H100, 85031714816 bytes" */
    tt_str about =
        tt_source_meta(trace->sources.at[a->process], tt_intern_get(&all->replay.accounts.devices, a->device));
    const char *comma = strrchr(about.at, ',');
    char *unit = NULL;
    int64_t bytes = comma ? strtoll(comma + 1, &unit, 10) : 0;
    return bytes > 0 && bytes <= TT_MOST_BYTES && strcmp(unit, " bytes") == 0 ? bytes : 0;
}

static void begin_trial(tt_trials *all, uint32_t allocator, tt_trial *t)
{
    tt_cache *c = &t->cache;
    take_state(all, allocator, t);
    take_unlisted(all->event, t);
    if (c->capacity && c->reserved > c->capacity)
        tt_cache_empty(c);
    if (c->capacity && c->reserved > c->capacity)
        t->has_failed = t->is_over = true;
    c->device_allocs = c->retries = c->calls.len = 0;
    if (tt_replay_is_inside(&all->replay, all->query->steps.session_of_track[all->event->track]))
        take_peaks(t);
}

static tt_device_trials *begin_device(tt_trials *all, uint32_t allocator)
{
    const tt_allocator *a = &all->replay.allocators.all.at[allocator];
    tt_device_trials *d = TT_EXTEND(all->devices, (size_t)allocator + 1) ? calloc(1, sizeof *d) : NULL;
    all->failed |= !d;
    if (!d)
        return NULL;
    all->devices.at[allocator] = d;
    *d = (tt_device_trials){
        .is_used = is_chosen(all, a), .starts_late = a->segments.len, .capacity = capacity_of(all, a)};
    size_t settings = d->capacity ? all->settings.len : all->always;
    size_t count = d->is_used ? settings + d->starts_late : 0;
    all->failed |= !TT_EXTEND(d->trials, count);
    if (all->failed)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        tt_trial *t = &d->trials.at[i];
        t->setting = i && d->starts_late ? i - 1 : i;
        t->is_afresh = i && d->starts_late;
        t->actions = &d->running;
        t->cache =
            (tt_cache){.conf = all->settings.at[t->setting], .capacity = d->capacity, .lists_calls = all->lists_calls};
        begin_trial(all, allocator, t);
    }
    d->peak_reserved =
        tt_replay_is_inside(&all->replay, all->query->steps.session_of_track[all->event->track]) ? a->reserved : 0;
    return d;
}

/* The trace does not say why segments were given back, so any that were stand for a call of empty_cache. */
static void see_device(tt_trials *all, tt_device_trials *d, const tt_event *event)
{
    bool frees_private = event->kind == TT_EV_SEGMENT_FREE && stream_of(all, event->site) >= TT_FIRST_PRIVATE;
    if (frees_private)
        act(all, d, (tt_action){.kind = TT_GIVE_UP, .stream = stream_of(all, event->site)});
    if (frees_private || (event->kind == TT_EV_SEGMENT_FREE && !d->is_releasing))
        act(all, d, (tt_action){.kind = TT_EMPTY});
    else if (event->kind == TT_EV_SEGMENT_ALLOC)
        act(all, d,
            (tt_action){
                .kind = TT_OFFER, .size = event->value[TT_V_SIZE], .address = (uint64_t)event->value[TT_V_ADDRESS]});
    else if (event->kind == TT_EV_REQUEST_FAILED)
        act(all, d,
            (tt_action){TT_MIN(TT_MAX(event->value[TT_V_REQUEST], 0), TT_MOST_BYTES), 0, all->marks, 0, 0,
                        stream_of(all, event->site), TT_ASK_IN_VAIN, false});
    d->is_releasing = event->kind == TT_EV_SEGMENT_FREE;
}

static void see_memory(tt_trials *all, const tt_event *event, const tt_context *context)
{
    uint32_t process = all->query->trace->names.tracks.at[event->track].process;
    const tt_memory_site *site = tt_memory_site_of(&all->replay.allocators, event->site, process);
    all->failed |= !site;
    if (all->failed)
        return;
    all->marks += event->kind == TT_EV_ALLOC || event->kind == TT_EV_REQUEST_FAILED;
    uint32_t allocator = site->allocator;
    tt_device_trials *d = allocator < all->devices.len ? all->devices.at[allocator] : NULL;
    if (TT_UNLIKELY(!d) && !site->is_earlier) {
        uint32_t session = all->query->steps.session_of_track[event->track];
        tt_accounts_place(&all->replay.accounts, session, context->step, event->time);
        d = begin_device(all, allocator);
    }
    if (!d && event->kind == TT_EV_SEGMENT_ALLOC)
        all->failed |= !tt_map_put(&all->segment_streams, (uint64_t)event->value[TT_V_ADDRESS], allocator,
                                   stream_of(all, event->site));
    if (event->kind == TT_EV_SEGMENT_ALLOC || event->kind == TT_EV_SEGMENT_FREE)
        follow_private_segments(all, allocator, event);
    if (d && d->is_used)
        see_device(all, d, event);
    all->failed |= !tt_replay_see(&all->replay, event, context);
    if (d && tt_replay_is_inside(&all->replay, all->replay.session))
        d->peak_reserved = TT_MAX(d->peak_reserved, all->replay.allocators.all.at[allocator].reserved);
}

static void see_weight(tt_trials *all, const tt_event *event)
{
    const tt_trace *trace = all->query->trace;
    uint32_t process = trace->names.tracks.at[event->track].process;
    tt_str device = tt_trace_string(trace, tt_names_site(&trace->names, event->site)->device);
    tt_globs given = all->query->selection.given.device;
    bool is_modelled =
        given.count ? tt_device_matches(given, device) : tt_is_main_device(&all->replay.allocators, device);
    if (is_modelled && all->query->sessions_kept[all->query->steps.session_of_track[event->track]] &&
        tt_replay_find(&all->replay, process, (uint64_t)event->value[TT_V_ADDRESS]) == TT_NONE)
        all->failed |= !tt_count_unseen_weight(&all->unseen, event, process);
}

static tt_status see(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    (void)q;
    tt_trials *all = context;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = all->event = &batch.events[i];
        if (tt_is_memory(event->kind) || event->kind == TT_EV_REQUEST_FAILED)
            see_memory(all, event, &batch.contexts[i]);
        else if (event->kind == TT_EV_WEIGHT)
            see_weight(all, event);
        else if (TT_REPLAY_KINDS >> event->kind & 1)
            all->failed |= !tt_replay_see(&all->replay, event, &batch.contexts[i]);
        TT_NEED(!all->failed, err);
    }
    return TT_OK;
}

/* At a failed request, the allocator had all of the device that it could, but for what the device says was free. */
static tt_status find_capacities(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    tt_trials *all = context;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_site *named = tt_names_site(&q->trace->names, event->site);
        uint32_t process = q->trace->names.tracks.at[event->track].process;
        TT_NEED(tt_replay_see(&all->replay, event, &batch.contexts[i]), err);
        if (event->kind == TT_EV_COUNTER && tt_str_equal(tt_trace_string(q->trace, named->name), TT_STR("device_free")))
            all->device_free = TT_MIN(TT_MAX(event->value[TT_V_INTEGER], 0), TT_MOST_BYTES) + 1;
        if (event->kind != TT_EV_REQUEST_FAILED || !all->device_free)
            continue;
        const tt_memory_site *site = tt_memory_site_of(&all->replay.allocators, event->site, process);
        TT_NEED(site, err);
        int64_t megabytes =
            tt_plus(all->replay.allocators.all.at[site->allocator].reserved, all->device_free - 1) >> 20;
        uint32_t known = tt_map_get(&all->capacities, tt_allocator_key(named), process);
        if (megabytes > (known == TT_NONE ? 0 : known) && megabytes < TT_NONE)
            TT_NEED(tt_map_put(&all->capacities, tt_allocator_key(named), process, (uint32_t)megabytes), err);
        all->device_free = 0;
    }
    return TT_OK;
}

/* A snapshot with no history is a starting state alone. */
static void begin_the_rest(tt_trials *all)
{
    for (uint32_t i = 0; i < all->replay.allocators.all.len && !all->failed; i++) {
        const tt_allocator *a = &all->replay.allocators.all.at[i];
        if (i < all->devices.len && all->devices.at[i])
            continue;
        tt_event none = {0};
        while (all->query->trace->names.tracks.at[none.track].process != a->process)
            none.track++;
        all->event = &none;
        begin_device(all, i);
    }
    all->event = NULL;
}

tt_status tt_trials_run(tt_trials *all, tt_error *err)
{
    tt_query *q = all->query;
    uint64_t wanted =
        TT_REPLAY_KINDS | TT_KIND_BIT(TT_EV_REQUEST_FAILED) | TT_KIND_BIT(TT_EV_COUNTER) | TT_KIND_BIT(TT_EV_WEIGHT);
    tt_needs needs = {0};
    if (!q->cuts.len)
        needs.unwanted = (tt_unwanted){~wanted, TT_KNOWN_KINDS & ~wanted};
    if (!all->capacity && tt_trace_has(q->trace, TT_EV_REQUEST_FAILED) && tt_trace_has(q->trace, TT_EV_SEGMENT_ALLOC)) {
        TT_NEED(tt_replay_init(&all->replay, q, false), err);
        TT_TRY(
            tt_pass_run(&(tt_observer){.update = find_capacities, .state = all, .query = q, .needs = needs}, 1, err));
        tt_replay_free(&all->replay);
    }
    TT_NEED(tt_replay_init(&all->replay, q, true) && TT_EXTEND(all->stream_of_site, q->trace->names.sites.items.len),
            err);
    all->replay.accounts.are_plain = true; /* Only the blocks are of use here. */
    all->replay.watcher = (tt_replay_watcher){all, born, died, NULL, reusable};
    needs.time_order = true;
    TT_TRY(tt_pass_run(&(tt_observer){.update = see, .state = all, .query = q, .needs = needs}, 1, err));
    begin_the_rest(all);
    for (size_t i = 0; i < all->devices.len && !all->failed; i++) {
        hand_over(all, all->devices.at[i]);
        wait_for(all, all->devices.at[i]);
    }
    TT_NEED(!all->failed, err);
    return TT_OK;
}

void tt_trials_free(tt_trials *all)
{
    for (size_t i = 0; i < all->devices.len; i++) {
        tt_device_trials *d = all->devices.at[i];
        if (!d)
            continue;
        wait_for(all, d);
        for (tt_trial *t = d->trials.at; t < TT_END(d->trials); t++)
            tt_cache_close(&t->cache);
        free(d->trials.at);
        free(d->gathered.at);
        free(d->running.at);
        free(d);
    }
    free(all->devices.at);
    free(all->settings.at);
    free(all->stream_of_site.at);
    tt_map_free(&all->capacities);
    tt_map_free(&all->unseen.seen);
    tt_map_free(&all->streams);
    tt_map_free(&all->private_streams);
    free(all->private_segments.at);
    tt_map_free(&all->segment_streams);
    tt_replay_free(&all->replay);
}
