/* Follows the events of one step, and those of the next for long enough to learn which of its leftovers are needed. */
#include "analysis/schedule/step.h"

#include <inttypes.h>

#include "core/attribute.h"
#include "torch/effects.h"

typedef struct {
    bool is_known;
    tt_effects effects; /* An op's. */
    uint32_t index;     /* A tensor's, among the arguments. */
} site_facts;

typedef struct {
    uint32_t node; /* Plus one. */
    tt_effects effects;
    bool in_operator, has_result;
    size_t first_argument; /* In its thread's. */
} open_op;

typedef struct {
    uint64_t tensor;
    uint32_t storage, index;
} argument;

typedef struct {
    uint32_t node;              /* Plus one. */
    TT_VEC(argument) arguments; /* Of the ops that are open. */
} thread;

typedef struct {
    tt_recorded_step *out;
    tt_query *query;
    tt_interner *devices;
    enum { BEFORE, INSIDE, AFTER, DONE } stage;
    uint32_t step, session;
    bool saw_next; /* The ops of the next step are recorded. */
    bool failed;
    const tt_event *event;
    bool is_ours; /* The event is of the step's session. */
    site_facts *sites;
    thread *threads;
    TT_VEC(open_op) ops; /* By slot. */
    tt_map by_address;
} follower;

static const site_facts *facts_of(follower *f, uint32_t site)
{
    const tt_names *names = &f->query->trace->names;
    if (!f->sites[site].is_known) {
        tt_str index = tt_attribute_json(names, site, TT_STR("index"));
        f->sites[site] = (site_facts){true, tt_effects_of(tt_site_name(names, site)),
                                      index.len ? (uint32_t)strtoul(index.at, NULL, 10) : 0};
    }
    return &f->sites[site];
}

/* TT_NONE when memory runs out. */
static uint32_t add_storage(follower *f, uint64_t address, tt_str device, tt_storage_life life)
{
    uint32_t index = (uint32_t)f->out->storages.len;
    life.device = tt_intern(f->devices, device.len ? device : TT_STR("cpu"));
    life.first = life.last = TT_NONE;
    f->failed |=
        life.device == TT_NONE || !TT_PUSH(f->out->storages, life) || !tt_map_put(&f->by_address, address, 0, index);
    return f->failed ? TT_NONE : index;
}

static void touch(follower *f, tt_touch t)
{
    tt_storage_life *life = &f->out->storages.at[t.storage];
    life->last = life->first == TT_NONE ? t.node : TT_MAX(life->last, t.node);
    life->first = TT_MIN(life->first, t.node);
    f->failed |= !TT_PUSH(f->out->touches, t);
}

static void turn_over(follower *f, uint32_t storage, bool is_free)
{
    f->failed |= !TT_PUSH(f->out->turnover, (tt_turnover){storage, (uint32_t)f->out->nodes.len, is_free});
}

/* Empty for the heap of --malloc, which holds the CPU's tensors a second time. */
static tt_str device_of(const follower *f, const tt_block *block)
{
    const tt_accounts *accounts = &f->out->replay.accounts;
    tt_str device = tt_account_device(accounts, &accounts->all.at[block->account]);
    return tt_str_equal(device, TT_STR("malloc")) ? TT_STR("") : device;
}

static void born(void *context, uint32_t index, bool is_earlier)
{
    follower *f = context;
    const tt_origin_of_block *origin = tt_owners_born(&f->out->owners, index, is_earlier);
    const tt_block *block = &f->out->replay.blocks.all.at[index];
    if (!origin || f->stage != INSIDE || !f->is_ours || is_earlier || !device_of(f, block).len)
        return;
    uint32_t node = f->threads[f->event->track].node - 1;
    uint32_t storage = add_storage(f, block->address, device_of(f, block),
                                   (tt_storage_life){.size = TT_MIN(block->size, INT64_C(1) << 40),
                                                     .is_own = true,
                                                     .phase = origin->phase,
                                                     .owner = f->out->owners.all.at[origin->owner].key,
                                                     .born_in = node});
    if (storage == TT_NONE)
        return;
    turn_over(f, storage, false);
    if (node != TT_NONE)
        touch(f, (tt_touch){.node = node, .storage = storage, .kind = TT_TOUCH_RESULT});
}

static void died(void *context, uint32_t index)
{
    follower *f = context;
    tt_owners_died(&f->out->owners, index);
    const tt_block *block = &f->out->replay.blocks.all.at[index];
    uint32_t storage = f->is_ours && device_of(f, block).len ? tt_map_take(&f->by_address, block->address, 0) : TT_NONE;
    if (storage == TT_NONE || !f->out->storages.at[storage].is_own)
        return;
    tt_storage_life *life = &f->out->storages.at[storage];
    uint32_t node = f->threads[f->event->track].node - 1, begun = (uint32_t)f->out->nodes.len;
    life->is_freed = true;
    life->freed_at = f->event->time;
    life->gone_by = begun + (f->stage != INSIDE);
    /* The op that lets go of a storage had a hold on it, and may have used it in a way that is not recorded. */
    if (f->stage != INSIDE) {
        life->is_used_later |= life->is_in_flight || f->out->owners.flow.threads[f->event->track].serial;
        return;
    }
    turn_over(f, storage, true);
    life->is_scratch = node != TT_NONE && node == life->born_in;
    if (node != TT_NONE || life->is_in_flight)
        touch(f, (tt_touch){.node = node != TT_NONE ? node : begun - 1, .storage = storage});
}

/* Adds it if it was there before the step. */
static uint32_t storage_of(follower *f, const tt_event *event)
{
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    uint32_t storage = tt_map_get(&f->by_address, address, 0);
    if (storage != TT_NONE)
        return storage;
    const tt_names *names = &f->query->trace->names;
    uint32_t block = tt_replay_find(&f->out->replay, names->tracks.at[event->track].process, address);
    int64_t size = block == TT_NONE ? 0 : f->out->replay.blocks.all.at[block].size;
    return add_storage(f, address, tt_names_string(names, tt_names_site(names, event->site)->device),
                       (tt_storage_life){.size = TT_MIN(size, INT64_C(1) << 40), .born_in = TT_NONE});
}

/* An op returns its `out=` argument, which is never its first. One that returns its first unchanged, as contiguous()
 * may, has not written it. What is no operator follows no such rules, and may have written whatever it returns. */
static tt_touch_kind kind_of_result(const thread *t, const open_op *op, uint64_t tensor)
{
    if (!(op->effects.flags & TT_IS_OPERATOR))
        return TT_TOUCH_SIDE;
    tt_touch_kind kind = op->in_operator ? TT_TOUCH_RESULT : TT_TOUCH_VIEW;
    for (size_t i = op->first_argument; i < t->arguments.len; i++) {
        if (t->arguments.at[i].tensor != tensor)
            continue;
        if (op->effects.flags & TT_IS_IN_PLACE || t->arguments.at[i].index)
            return TT_TOUCH_IN_PLACE;
        kind = TT_TOUCH_RESULT;
    }
    return kind;
}

static void see_tensor(follower *f, const tt_event *event, open_op *op)
{
    op->has_result |= event->kind == TT_EV_OUTPUT;
    uint32_t storage = event->value[TT_V_ADDRESS] ? storage_of(f, event) : TT_NONE;
    if (storage == TT_NONE)
        return;
    thread *t = &f->threads[event->track];
    tt_touch seen = {.node = op->node - 1, .storage = storage, .tensor = (uint64_t)event->value[TT_V_TENSOR]};
    if (event->kind == TT_EV_OUTPUT) {
        seen.shape = event->site;
        seen.kind = (uint8_t)kind_of_result(t, op, seen.tensor);
    } else {
        uint32_t index = facts_of(f, event->site)->index;
        if (op->effects.writes >> TT_MIN(index, 31) & 1)
            seen.kind = op->effects.flags & TT_IS_IN_PLACE ? TT_TOUCH_IN_PLACE : TT_TOUCH_SIDE;
        f->out->storages.at[storage].is_in_flight |= (op->effects.flags & TT_IS_COLLECTIVE) != 0;
        f->failed |= !TT_PUSH(t->arguments, (argument){seen.tensor, storage, index});
    }
    touch(f, seen);
}

static void end_op(follower *f, const tt_event *event, const tt_context *context, open_op *op)
{
    thread *t = &f->threads[event->track];
    if (op->effects.flags & TT_IS_FOREIGN && !op->has_result)
        for (size_t i = op->first_argument; i < t->arguments.len; i++)
            touch(f, (tt_touch){.node = op->node - 1, .storage = t->arguments.at[i].storage, .kind = TT_TOUCH_SIDE});
    t->arguments.len = TT_MIN(t->arguments.len, op->first_argument);
    f->out->nodes.at[op->node - 1].end = event->time;
    /* It may have begun on another thread. */
    for (size_t i = 0; context->outer == TT_NONE && t->node != op->node && i < f->query->trace->names.tracks.len; i++)
        if (f->threads[i].node == op->node)
            t = &f->threads[i];
    if (context->outer == TT_NONE && t->node == op->node)
        t->node = 0;
    op->node = 0;
}

static void begin_op(follower *f, const tt_event *event, const tt_context *context, open_op *op)
{
    thread *t = &f->threads[event->track];
    *op = (open_op){.effects = facts_of(f, event->site)->effects, .first_argument = t->arguments.len};
    if (context->outer != TT_NONE && context->outer < f->ops.len && f->ops.at[context->outer].node) {
        const open_op *outer = &f->ops.at[context->outer];
        op->node = outer->node;
        op->in_operator = outer->in_operator || outer->effects.flags & TT_IS_OPERATOR;
    } else {
        tt_step_node begun = {.site = event->site, .identity = context->identity, .end = event->time};
        f->failed |= !TT_PUSH(f->out->nodes, begun);
        if (f->failed)
            return;
        t->node = op->node = (uint32_t)f->out->nodes.len;
    }
    tt_step_node *node = &f->out->nodes.at[op->node - 1];
    if (!node->module)
        node->module = f->out->owners.flow.origin.module;
    /* What an operator reads for itself does not reach the program. */
    node->effects |= op->effects.flags & ~(op->in_operator ? TT_TELLS_PYTHON : 0u);
}

static void see_inside(follower *f, const tt_event *event, const tt_context *context)
{
    if (tt_is_tensor(event->kind) && context->outer < f->ops.len && f->ops.at[context->outer].node)
        see_tensor(f, event, &f->ops.at[context->outer]);
    if (context->kind != TT_EV_OP)
        return;
    f->failed |= !TT_EXTEND(f->ops, (size_t)context->slot + 1);
    if (f->failed)
        return;
    open_op *op = &f->ops.at[context->slot];
    if (event->kind != TT_EV_END)
        begin_op(f, event, context, op);
    else if (op->node)
        end_op(f, event, context, op);
}

static void see_after(follower *f, const tt_event *event, const tt_context *context)
{
    const tt_step *step = tt_query_step(f->query, context->step);
    bool is_next = step->numbered && (uint64_t)step->number - 1 == (uint64_t)tt_query_step(f->query, f->step)->number;
    uint32_t storage =
        tt_is_tensor(event->kind) ? tt_map_get(&f->by_address, (uint64_t)event->value[TT_V_ADDRESS], 0) : TT_NONE;
    if (storage != TT_NONE)
        f->out->storages.at[storage].is_used_later = true;
    f->saw_next |= is_next && tt_is_tensor(event->kind);
    if (step->numbered && context->step != f->step &&
        (!is_next || (event->kind == TT_EV_ITER_END && !tt_is_auxiliary(event))))
        f->stage = DONE;
}

/* A trace without steps is taken whole, from its first op. */
static void move_on(follower *f, const tt_event *event, const tt_context *context)
{
    const tt_query *q = f->query;
    uint32_t session = tt_query_step(q, context->step)->session;
    bool is_mark = (event->kind == TT_EV_ITER_START || event->kind == TT_EV_ITER_END) && !tt_is_auxiliary(event);
    if (f->stage == INSIDE && is_mark && session == f->session) {
        f->stage = f->out->nodes.len ? AFTER : BEFORE;
        if (f->stage == BEFORE) {
            f->out->storages.len = f->out->turnover.len = 0;
            tt_map_clear(&f->by_address);
        }
    }
    bool begins =
        q->kinds & TT_KIND_BIT(TT_EV_ITER_START) ? is_mark && event->kind == TT_EV_ITER_START : event->kind == TT_EV_OP;
    if (f->stage == BEFORE && begins && tt_keeps_moment(q, context->step, event->time)) {
        f->stage = INSIDE;
        f->step = context->step;
        f->session = session;
    }
    f->is_ours = f->stage != BEFORE && session == f->session;
}

static tt_status follow(follower *f, tt_error *err)
{
    tt_recorded_step *s = f->out;
    const char *path = f->query->trace->sources.at[0]->path;
    TT_TRY(tt_pass_begin(f->query, (tt_needs){.time_order = true, .phases = true}, err));
    while (f->stage != DONE) {
        const tt_context *context;
        TT_TRY(tt_pass_next(f->query, &f->event, &context, err));
        if (!f->event)
            break;
        move_on(f, f->event, context);
        tt_owners_see(&s->owners, f->event, context);
        TT_NEED(!(TT_REPLAY_KINDS >> f->event->kind & 1) || tt_replay_see(&s->replay, f->event, context), err);
        if (f->is_ours)
            (f->stage == INSIDE ? see_inside : see_after)(f, f->event, context);
        TT_NEED(!f->failed && !s->owners.failed, err);
        if (s->nodes.len > TT_MOST_NODES || s->touches.len > 64 * (size_t)TT_MOST_NODES)
            return tt_fail_in(err, TT_BAD_INPUT, path,
                              "the step has over %d outermost ops, or 64 times as many tensors; "
                              "--step-marker cuts shorter ones",
                              TT_MOST_NODES);
    }
    if (f->devices->items.len > TT_MOST_DEVICES)
        return tt_fail_in(err, TT_BAD_INPUT, path, "the step has over %d devices, the limit", TT_MOST_DEVICES);
    if (!s->nodes.len)
        return tt_fail_in(err, TT_NOT_RECORDED, path, "no selected step has ops; 'tracetool steps' lists the steps");
    return TT_OK;
}

static void conclude(follower *f)
{
    tt_query *q = f->query;
    bool has_leftovers = false;
    for (tt_storage_life *life = f->out->storages.at; life < TT_END(f->out->storages); life++) {
        bool outlasts = life->is_own && (!life->is_freed || life->gone_by > f->out->nodes.len);
        life->is_kept = outlasts && (!life->is_freed || life->is_used_later || !f->saw_next);
        has_leftovers |= outlasts;
    }
    const tt_step *step = tt_query_step(q, f->step);
    if (!step->numbered) {
        tt_note(&q->notes, TT_NOTE_REMARK, "the trace has no steps, so this is all of %s; --step-marker cuts some",
                tt_query_sess(q, f->step).at);
        return;
    }
    tt_note(&q->notes, TT_NOTE_REMARK,
            "this is step %" PRId64 " of %s, with %zu outermost op%s; --steps and --sess choose another", step->number,
            tt_query_sess(q, f->step).at, f->out->nodes.len, tt_plural(f->out->nodes.len));
    if (f->stage == INSIDE)
        tt_note(&q->notes, TT_NOTE_WARNING, "the step had not ended when the trace did");
    else if (has_leftovers && !f->saw_next)
        tt_note(&q->notes, TT_NOTE_REMARK,
                "the next step is not recorded, so all that outlasts this one counts as needed");
}

tt_status tt_record_step(tt_recorded_step *s, tt_query *query, tt_interner *devices, tt_error *err)
{
    const tt_trace *trace = query->trace;
    follower f = {.out = s,
                  .query = query,
                  .devices = devices,
                  .sites = calloc(trace->names.sites.items.len, sizeof *f.sites),
                  .threads = calloc(trace->names.tracks.len + 1, sizeof *f.threads)};
    bool ok = f.sites && f.threads && tt_replay_init(&s->replay, query, true) && tt_owners_init(&s->owners, &s->replay);
    s->owners.follows_blocks = true;
    s->replay.watcher = (tt_replay_watcher){.context = &f, .born = born, .died = died};
    tt_status status = ok ? follow(&f, err) : tt_no_memory(err);
    s->replay.watcher = (tt_replay_watcher){0};
    if (status == TT_OK)
        conclude(&f);
    for (size_t i = 0; f.threads && i < trace->names.tracks.len; i++)
        free(f.threads[i].arguments.at);
    free(f.threads);
    free(f.sites);
    free(f.ops.at);
    tt_map_free(&f.by_address);
    return status;
}

void tt_recorded_step_free(tt_recorded_step *s)
{
    tt_owners_free(&s->owners);
    tt_replay_free(&s->replay);
    free(s->nodes.at);
    free(s->storages.at);
    free(s->touches.at);
    free(s->turnover.at);
}
