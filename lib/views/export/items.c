#include "views/export/items.h"

static int outermost_first(const void *context, const void *a, const void *b)
{
    (void)context;
    const tt_item *x = a, *y = b;
    int order = TT_ORDER(tt_is_device_work(x->kind), tt_is_device_work(y->kind));
    if (!order)
        order = TT_ORDER(y->end, x->end);
    return order ? order : TT_ORDER(x->serial, y->serial);
}

static tt_item item_of(tt_items *all, const tt_event *event)
{
    tt_item item;
    memset(&item, 0, sizeof item); /* Its padding may be written to disk. */
    item.time = item.end = event->time;
    memcpy(item.value, event->value, sizeof item.value);
    item.step = event->step;
    item.serial = all->serial++;
    item.site = event->site;
    item.track = event->track;
    item.phase = event->phase;
    item.kind = event->kind;
    item.has = event->has;
    return item;
}

static tt_status add(tt_items *all, tt_item *item, int64_t end, tt_error *err)
{
    item->end = TT_MAX(end, item->time);
    all->count++;
    tt_status status = tt_sorter_add(all->sorter, item->time, item, sizeof *item, err);
    item->kind = 0;
    return status;
}

static tt_status add_unfinished(tt_items *all, tt_item *item, tt_error *err)
{
    item->is_unfinished = true;
    return !item->kind ? TT_OK
                       : add(all, item, all->last_times[all->query->trace->names.tracks.at[item->track].process], err);
}

/* An internal op, such as an executor's _SOURCE, is not shown. But `summary` counts its time. */
static bool is_hidden_op(const tt_items *all, const tt_event *event, const tt_context *context)
{
    tt_query *q = all->query;
    if (!all->with_hidden || !tt_has_kernel(event->kind) || tt_keeps_event(q, event, context))
        return false;
    unsigned flags = q->flags;
    q->flags |= TT_QUERY_INTERNAL;
    bool is_kept = tt_keeps_event(q, event, context);
    q->flags = flags;
    return is_kept;
}

static tt_status see_span(tt_items *all, const tt_event *event, const tt_context *context, tt_error *err)
{
    TT_NEED(TT_EXTEND(all->open, (size_t)context->slot + 1), err);
    tt_item *item = &all->open.at[context->slot];
    bool is_moved = all->only_slices && tt_is_device_work(context->kind) && context->launch;
    int64_t delay = is_moved ? TT_MAX(context->launch_time - context->begin, 0) : 0;
    if (event->kind == TT_EV_END)
        return item->kind ? add(all, item, tt_plus(event->time, delay), err) : TT_OK;
    TT_TRY(add_unfinished(all, item, err));
    bool is_hidden = is_hidden_op(all, event, context);
    if (tt_is_real(event, context) && (is_hidden || tt_keeps_event(all->query, event, context))) {
        *item = item_of(all, event);
        item->is_hidden = is_hidden;
        item->time += delay;
        item->launch = context->launch;
        if (tt_is_device_work(event->kind) && !is_hidden && context->launch && context->launch_time <= event->time) {
            TT_NEED(TT_EXTEND(all->launched, context->launch / 64 + 1), err);
            all->launched.at[context->launch / 64] |= UINT64_C(1) << context->launch % 64;
        }
    }
    return TT_OK;
}

/* Steps, and ops that have phases, pair by their name and step. */
static tt_status see_pair(tt_items *all, const tt_event *event, const tt_context *context, bool begins, tt_error *err)
{
    uint64_t key = event->kind == TT_EV_PHASE ? event->site + UINT64_C(1) : 0;
    uint32_t at = tt_map_take(&all->running_at, key, context->step);
    if (!begins) {
        TT_NEED(at == TT_NONE || TT_PUSH(all->spare, at), err);
        return at == TT_NONE ? TT_OK : add(all, &all->running.at[at], event->time, err);
    }
    if (at == TT_NONE) /* Otherwise it is being tried again. */
        at = all->spare.len ? all->spare.at[--all->spare.len] : (uint32_t)all->running.len;
    TT_NEED(TT_EXTEND(all->running, (size_t)at + 1) && tt_map_put(&all->running_at, key, context->step, at), err);
    all->running.at[at] = item_of(all, event);

    return TT_OK;
}

static tt_status add_levels(tt_items *all, const tt_event *event, uint32_t index, tt_error *err)
{
    const tt_account *account = &all->replay.accounts.all.at[index];
    TT_NEED(TT_EXTEND(all->levels, 2 * (size_t)index + 2), err);
    bool knows_reserve = !(account->unknown[TT_Q_RESERVED_BYTES] >> TT_POOL_ALL & 1);
    for (unsigned reserved = 0; account->is_wanted && reserved <= knows_reserve; reserved++) {
        tt_item item = item_of(all, event);
        item.kind = (uint8_t)(TT_ITEM_ALLOCATED + reserved);
        item.site = index;
        item.value[0] = tt_account_level(account, reserved ? TT_Q_RESERVED_BYTES : TT_Q_ALLOCATED_BYTES);
        if (all->levels.at[2 * index + reserved] == item.value[0])
            continue;
        all->levels.at[2 * index + reserved] = item.value[0];
        TT_TRY(add(all, &item, item.time, err));
    }
    return TT_OK;
}

static bool is_hidden_point(const tt_items *all, const tt_event *event, const tt_context *context)
{
    if (event->kind == TT_EV_OUTPUT)
        return context->outer < all->open.len && all->open.at[context->outer].kind;
    return event->kind == TT_EV_PHASE &&
           (tt_keeps_event(all->query, event, context) || is_hidden_op(all, event, context));
}

static tt_status see_event(tt_items *all, const tt_event *event, const tt_context *context, tt_error *err)
{
    tt_query *q = all->query;
    unsigned kind = event->kind;
    if (kind == TT_EV_END && event->has & TT_IS_RESTATED)
        return TT_OK;
    if (tt_begins_span(context->kind))
        return see_span(all, event, context, err);
    if (!all->only_slices && TT_REPLAY_KINDS >> kind & 1) {
        TT_NEED(tt_replay_see(&all->replay, event, context), err);
        if (all->replay.account != TT_NONE && !(event->has & TT_IS_RESTATED) &&
            tt_replay_is_inside(&all->replay, all->replay.session))
            TT_TRY(add_levels(all, event, all->replay.account, err));
    }
    if (!tt_is_real(event, context))
        return TT_OK;
    if (all->with_hidden && is_hidden_point(all, event, context)) {
        tt_item point = item_of(all, event);
        point.is_hidden = true;
        TT_TRY(add(all, &point, point.time, err));
    }
    if (kind == TT_EV_ITER_END || (kind == TT_EV_PHASE && event->phase == all->last_phase))
        return see_pair(all, event, context, false, err);
    if (kind == TT_EV_ITER_START
            ? event->has & TT_HAS_STEP && tt_keeps_moment(q, context->step, event->time)
            : kind == TT_EV_PHASE && event->phase == all->first_phase && tt_keeps_event(q, event, context))
        return see_pair(all, event, context, true, err);
    const uint64_t instants = TT_KIND_BIT(TT_EV_MARK) | TT_KIND_BIT(TT_EV_PROFILER_MARK) | TT_KIND_BIT(TT_EV_COUNTER) |
                              TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_EV_REQUEST_FAILED) | TT_KIND_BIT(TT_EV_LOST);
    if (all->only_slices || !(instants >> kind & 1) || !tt_keeps_event(q, event, context))
        return TT_OK;
    tt_item item = item_of(all, event);

    return add(all, &item, item.time, err);
}

static tt_status see(void *context, tt_query *q, tt_batch batch, tt_error *err)
{
    tt_items *all = context;
    for (size_t i = 0; i < batch.count; i++) {
        all->last_times[q->trace->names.tracks.at[batch.events[i].track].process] = batch.events[i].time;
        TT_TRY(see_event(all, &batch.events[i], &batch.contexts[i], err));
    }
    return TT_OK;
}

tt_status tt_items_gather(tt_items *all, tt_error *err)
{
    tt_query *q = all->query;
    all->sorter = tt_sorter_new(&q->trace->sort_memory, outermost_first, NULL);
    all->last_times = calloc(q->trace->sources.len + 1, sizeof *all->last_times);
    TT_NEED(tt_replay_init(&all->replay, q, true) && all->sorter && all->last_times, err);
    all->replay.accounts.are_plain = true; /* Only two levels are of use here. */
    tt_running_phases(&q->trace->names, &all->first_phase, &all->last_phase);
    uint64_t tensors = all->with_hidden ? TT_KIND_BIT(TT_EV_INPUT) : TT_TENSOR_KINDS;
    tt_needs needs = {.unwanted.kinds = tensors | TT_KIND_BIT(TT_EV_LINE), .time_order = true};
    TT_TRY(tt_pass_run(&(tt_observer){.update = see, .state = all, .query = q, .needs = needs}, 1, err));
    for (size_t i = 0; i < all->open.len; i++)
        TT_TRY(add_unfinished(all, &all->open.at[i], err));
    for (size_t i = 0; i < all->running.len; i++)
        TT_TRY(add_unfinished(all, &all->running.at[i], err));
    return TT_OK;
}

void tt_items_free(tt_items *all)
{
    tt_sorter_free(all->sorter);
    tt_replay_free(&all->replay);
    tt_map_free(&all->running_at);
    free(all->open.at);
    free(all->running.at);
    free(all->spare.at);
    free(all->levels.at);
    free(all->launched.at);
    free(all->last_times);
}
