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
    bool may_be_cached = c->pressure && action->kind == TT_ASK;
    bool is_granted =
        tt_cache_allocate(c, action->request, action->size, action->stream, t->offer.address, t->offer.size);
    if (TT_UNLIKELY(!is_granted) && may_be_cached) /* The model has strayed from the run. */
        is_granted = tt_cache_allocate(c, action->request, action->size, action->stream, 0, 0);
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
            tt_cache_give_up(&t->cache, action->stream, action->size);
        else if (action->kind == TT_EMPTY)
            tt_cache_empty(&t->cache);
        else if (action->kind == TT_OFFER)
            t->offer = *action;
        else if (t->is_the_run)
            t->cache.pressure = (tt_pressure)action->size;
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
    if (action.kind != TT_EMPTY && action.kind != TT_GIVE_UP) /* Those are known only afterwards. */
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

static void follow_private_segments(tt_trials *all, uint32_t allocator, const tt_event *event)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS], end = address + (uint64_t)event->value[TT_V_SIZE];
    uint16_t stream = stream_of(all, event->site);
    all->failed |= !tt_private_ranges_remove(&all->private_ranges, allocator, address, end);
    if (event->kind == TT_EV_SEGMENT_ALLOC && stream >= TT_FIRST_PRIVATE)
        all->failed |=
            !tt_private_ranges_add(&all->private_ranges, (tt_private_range){address, end, allocator, stream});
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
    const tt_private_range *segment = tt_private_range_at(&all->private_ranges, block->allocator, block->address);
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
    /* A recording lists them from the oldest on. Otherwise they come by address, and the driver mostly goes down. */
    bool is_by_age = tt_source_meta(all->query->trace->sources.at[a->process], TT_STR("allocator_settings")).len;
    for (const tt_segment *segment = a->segments.at; segment < TT_END(a->segments); segment++) {
        uint32_t index = tt_map_get(&all->earlier_at, segment->address, allocator), before = TT_NONE;
        tt_earlier_segment earlier = index == TT_NONE ? (tt_earlier_segment){0} : all->earlier.at[index];
        uint32_t stream = earlier.stream;
        /* A graph's replay needs the blocks that its capture freed. */
        bool is_afresh = t->is_afresh && stream < TT_FIRST_PRIVATE;
        for (uint32_t at = tt_map_get(&blocks->by_address, segment->address, allocator); at != TT_NONE;
             at = blocks->all.at[at].after) {
            const tt_block *b = &blocks->all.at[at];
            tt_cell cell = {.address = b->address,
                            .size = b->size,
                            .pool = 2 * stream + (b->pool == TT_POOL_LARGE),
                            .request = request_of(at),
                            .age = is_by_age ? earlier.order : (uint32_t)all->earlier.len - earlier.order,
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

/* 213 for PyTorch 2.13; 0 if the trace does not say. */
static long release_of(const tt_source *source)
{
    char *rest;
    long major = strtol(tt_source_meta(source, TT_STR("torch")).at, &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return major < 0 || major > 99 || minor < 0 || minor > 99 ? 0 : 100 * major + minor;
}

static tt_ties ties_of(const tt_source *source)
{
    long release = release_of(source);
    if (release > 212 || tt_str_equal(tt_source_meta(source, TT_STR("allocator_ties")), TT_STR("segment_age")))
        return TT_TIES_BY_SEGMENT_AGE;
    return release == 212 ? TT_TIES_BY_BLOCK_AGE : TT_TIES_BY_ADDRESS;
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
    const tt_source *source = all->query->trace->sources.at[a->process];
    uint64_t key = tt_allocator_key(tt_names_site(&all->query->trace->names, all->event->site));
    tt_bounds bounds = tt_limits_of(&all->limits, source, key, tt_intern_get(&all->replay.accounts.devices, a->device));
    if (all->has_fractions)
        bounds.least_limit = bounds.most_limit = 0;
    *d = (tt_device_trials){.is_used = is_chosen(all, a),
                            .starts_late = a->segments.len,
                            .bounds = bounds,
                            .limit = bounds.least_limit + (bounds.most_limit - bounds.least_limit) / 2,
                            .capacity = all->capacity ? all->capacity : bounds.capacity};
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
        t->is_the_run = !i && !all->capacity;
        t->cache = (tt_cache){.conf = all->settings.at[t->setting],
                              .capacity = d->capacity,
                              .limit = all->capacity ? 0 : d->limit,
                              .collects_without_limit = t->setting || all->capacity,
                              .ties = ties_of(source),
                              .spares_private_pools = release_of(source) >= 216,
                              .lists_calls = all->lists_calls};
        begin_trial(all, allocator, t);
    }
    d->peak_reserved =
        tt_replay_is_inside(&all->replay, all->query->steps.session_of_track[all->event->track]) ? a->reserved : 0;
    return d;
}

/* Whether the real run has kept a segment that empty_cache would have given back. */
static bool has_idle_segment(const tt_trials *all, uint32_t allocator)
{
    const tt_segments *segments = &all->replay.allocators.all.at[allocator].segments;
    for (const tt_segment *segment = segments->at; segment < TT_END(*segments); segment++) {
        uint32_t first = tt_map_get(&all->replay.blocks.by_address, segment->address, allocator);
        const tt_block *block = first == TT_NONE ? NULL : &all->replay.blocks.all.at[first];
        if (block && block->state == TT_BLOCK_FREE && block->after == TT_NONE && !segment->is_expandable &&
            !tt_private_range_at(&all->private_ranges, allocator, segment->address))
            return true;
    }
    return false;
}

/* Whether the allocator gave the segments back by itself, for the sake of this request. */
static bool was_under_pressure(const tt_trials *all, const tt_device_trials *d, uint32_t allocator, int64_t request)
{
    const tt_allocator *a = &all->replay.allocators.all.at[allocator];
    const tt_conf *conf = tt_allocator_conf(&all->replay.allocators, a);
    int64_t before = d->release.reserved_before, taken = tt_minus(a->reserved, d->release.reserved_after);
    if (taken <= 0)
        return false;
    if (d->bounds.capacity && tt_plus(before, taken) > d->bounds.capacity)
        return true;
    int64_t segment = tt_segment_size(conf, tt_rounded_request(conf, TT_MIN(request, TT_MOST_BYTES)));
    return d->limit && tt_plus(before, segment) > d->limit;
}

/* Collecting garbage takes only large segments, and max_split_size_mb gives up only those from its size on. */
static tt_pressure kind_of_pressure(const tt_trials *all, const tt_device_trials *d, uint32_t allocator)
{
    const tt_conf *conf = tt_allocator_conf(&all->replay.allocators, &all->replay.allocators.all.at[allocator]);
    bool is_explained =
        d->release.least >= tt_max_split(conf) || (conf->gc_threshold > 0 && d->limit && d->release.least > 2 * TT_MIB);
    return is_explained ? TT_PRESSURE_SOME : TT_PRESSURE_RETRY;
}

static bool may_have_collected(const tt_trials *all, const tt_device_trials *d, uint32_t allocator)
{
    double threshold =
        tt_allocator_conf(&all->replay.allocators, &all->replay.allocators.all.at[allocator])->gc_threshold;
    return d->limit && threshold > 0 && (double)d->release.reserved_before > threshold * (double)d->limit;
}

/* A pool that gives up a segment to make room for its own next request is still in use. */
static void give_up_pools(tt_trials *all, tt_device_trials *d, uint32_t allocator, const tt_event *next, bool at_once)
{
    uint16_t in_use = next && next->kind == TT_EV_REQUEST_FAILED ? stream_of(all, next->site) : 0;
    if (next && next->kind == TT_EV_ALLOC) {
        const tt_private_range *pool =
            tt_private_range_at(&all->private_ranges, allocator, (uint64_t)next->value[TT_V_ADDRESS]);
        in_use = pool ? pool->stream : 0;
    }
    for (const uint16_t *pool = d->released_pools.at; pool < TT_END(d->released_pools); pool++)
        if (*pool != in_use)
            act(all, d, (tt_action){.kind = TT_GIVE_UP, .size = at_once, .time = d->release.time, .stream = *pool});
    d->released_pools.len = 0;
}

/* The trace does not say why segments were given back. What neither the allocator's own rules nor the end of a private
 * pool explain was a call of empty_cache. `next` is the event that follows, or NULL. */
static void end_release(tt_trials *all, tt_device_trials *d, uint32_t allocator, const tt_event *next)
{
    d->release.is_open = false;
    bool fails = next && next->kind == TT_EV_REQUEST_FAILED;
    bool makes_room =
        next && next->kind == TT_EV_ALLOC && was_under_pressure(all, d, allocator, next->value[TT_V_SIZE]);
    give_up_pools(all, d, allocator, next, !fails && !makes_room && d->release.is_all_private);
    if (makes_room)
        act(all, d, (tt_action){.kind = TT_PRESSURE, .size = kind_of_pressure(all, d, allocator)});
    if (fails || makes_room)
        return;
    bool may_be_partial = d->release.is_all_private || may_have_collected(all, d, allocator);
    if (!may_be_partial || !has_idle_segment(all, allocator))
        act(all, d, (tt_action){.kind = TT_EMPTY, .time = d->release.time});
}

static void see_release(tt_trials *all, tt_device_trials *d, uint32_t allocator, const tt_event *event)
{
    int64_t reserved = all->replay.allocators.all.at[allocator].reserved;
    if (!d->release.is_open)
        d->release = (tt_release){true, true, event->time, reserved, 0, INT64_MAX};
    d->release.least = TT_MIN(d->release.least, event->value[TT_V_SIZE]);
    d->release.reserved_after = tt_minus(reserved, event->value[TT_V_SIZE]);
    const tt_private_range *pool =
        tt_private_range_at(&all->private_ranges, allocator, (uint64_t)event->value[TT_V_ADDRESS]);
    if (pool)
        all->failed |= !TT_PUSH(d->released_pools, pool->stream);
    else
        d->release.is_all_private = false;
}

/* The run's own trials follow its settings, and all of them its memory fraction, unless a capacity is given. */
static void follow_changes(tt_trials *all, tt_device_trials *d, const tt_allocator *a)
{
    const tt_trace *trace = all->query->trace;
    uint32_t mark = tt_map_get(&all->fractions, tt_names_site(&trace->names, all->event->site)->device, a->process);
    if (mark != TT_NONE)
        d->limit = tt_limit_of_mark(trace, mark, a->process);
    d->changes = all->changes;
    hand_over(all, d);
    wait_for(all, d);
    for (tt_trial *t = d->trials.at; t < TT_END(d->trials); t++) {
        t->cache.limit = all->capacity ? 0 : d->limit;
        if (!t->setting && all->own_settings_change)
            t->cache.conf = *tt_allocator_conf(&all->replay.allocators, a);
    }
}

/* Before the replay sees the event. */
static void see_device(tt_trials *all, tt_device_trials *d, uint32_t allocator, const tt_event *event)
{
    if (TT_UNLIKELY(d->changes != all->changes))
        follow_changes(all, d, &all->replay.allocators.all.at[allocator]);
    if (event->kind == TT_EV_SEGMENT_FREE)
        see_release(all, d, allocator, event);
    else if (event->kind == TT_EV_SEGMENT_ALLOC)
        act(all, d,
            (tt_action){
                .kind = TT_OFFER, .size = event->value[TT_V_SIZE], .address = (uint64_t)event->value[TT_V_ADDRESS]});
    else if (TT_UNLIKELY(d->release.is_open))
        end_release(all, d, allocator, event);
    if (event->kind != TT_EV_REQUEST_FAILED)
        return;
    if (all->replay.allocators.all.at[allocator].is_cached)
        act(all, d, (tt_action){.kind = TT_PRESSURE, .size = TT_PRESSURE_RETRY});
    act(all, d,
        (tt_action){TT_MIN(TT_MAX(event->value[TT_V_REQUEST], 0), TT_MOST_BYTES), 0, all->marks, 0, 0,
                    stream_of(all, event->site), TT_ASK_IN_VAIN,
                    tt_replay_is_inside(&all->replay, all->query->steps.session_of_track[event->track])});
}

static void add_earlier_segment(tt_trials *all, uint32_t allocator, const tt_event *event)
{
    uint32_t index = (uint32_t)all->earlier.len;
    all->failed |= !TT_PUSH(all->earlier, (tt_earlier_segment){stream_of(all, event->site), index + 1}) ||
                   !tt_map_put(&all->earlier_at, (uint64_t)event->value[TT_V_ADDRESS], allocator, index);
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
        add_earlier_segment(all, allocator, event);
    if (d && d->is_used)
        see_device(all, d, allocator, event);
    if (event->kind == TT_EV_SEGMENT_ALLOC || event->kind == TT_EV_SEGMENT_FREE)
        follow_private_segments(all, allocator, event);
    all->failed |= !tt_replay_see(&all->replay, event, context);
    if (d && tt_replay_is_inside(&all->replay, all->replay.session))
        d->peak_reserved = TT_MAX(d->peak_reserved, all->replay.allocators.all.at[allocator].reserved);
}

static void see_mark(tt_trials *all, const tt_event *event)
{
    const tt_names *names = &all->query->trace->names;
    tt_str name = tt_site_name(names, event->site);
    bool is_fraction = tt_str_equal(name, TT_STR("memory_fraction"));
    if (is_fraction)
        all->failed |= !tt_map_put(&all->fractions, tt_names_site(names, event->site)->device,
                                   names->tracks.at[event->track].process, event->site);
    all->changes += is_fraction || tt_str_equal(name, TT_STR("allocator_settings"));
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
        if (event->kind == TT_EV_MARK)
            see_mark(all, event);
        TT_NEED(!all->failed, err);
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
    for (uint32_t site = 0; site < q->trace->names.sites.items.len && !all->has_fractions; site++)
        all->has_fractions = tt_attribute_json(&q->trace->names, site, TT_STR("memory_fraction")).len;
    TT_TRY(tt_limits_find(&all->limits, q, needs, err));
    TT_NEED(tt_replay_init(&all->replay, q, true) && TT_EXTEND(all->stream_of_site, q->trace->names.sites.items.len),
            err);
    all->replay.accounts.are_plain = true; /* Only the blocks are of use here. */
    all->replay.watcher = (tt_replay_watcher){all, born, died, NULL, reusable};
    needs.time_order = true;
    TT_TRY(tt_pass_run(&(tt_observer){.update = see, .state = all, .query = q, .needs = needs}, 1, err));
    begin_the_rest(all);
    for (size_t i = 0; i < all->devices.len && !all->failed; i++) {
        if (all->devices.at[i]->release.is_open)
            end_release(all, all->devices.at[i], (uint32_t)i, NULL);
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
        free(d->released_pools.at);
        free(d);
    }
    free(all->devices.at);
    free(all->settings.at);
    free(all->stream_of_site.at);
    tt_limits_free(&all->limits);
    tt_map_free(&all->unseen.seen);
    tt_map_free(&all->fractions);
    tt_map_free(&all->streams);
    tt_map_free(&all->private_streams);
    free(all->private_ranges.at);
    free(all->earlier.at);
    tt_map_free(&all->earlier_at);
    tt_replay_free(&all->replay);
}
