#include "model/origin.h"

#include "core/attribute.h"

typedef struct {
    uint32_t slot, site;
} open_module;

typedef struct {
    TT_VEC(open_module) modules;
    uint32_t op; /* The slot of the innermost, plus one. */
} thread;

typedef struct {
    tt_origin origin;
    uint32_t track;
    uint32_t outer; /* A slot, plus one. */
    bool is_open;
} open_span;

typedef struct {
    uint64_t key;
    uint32_t process;
    uint32_t op, module;
    tt_identity identity;
    uint64_t node;
} forward_op;

struct tt_origins {
    const tt_trace *trace;
    thread *threads;         /* By track. */
    TT_VEC(open_span) spans; /* By slot. */
    TT_VEC(forward_op) forwards;
    uint64_t forward_count;
    tt_map forward_at;
};

tt_origins *tt_origins_new(const tt_trace *trace)
{
    tt_origins *o = calloc(1, sizeof *o);
    if (!o || !(o->threads = calloc(trace->names.tracks.len + 1, sizeof *o->threads))) {
        free(o);
        return NULL;
    }
    o->trace = trace;
    return o;
}

/* torch.profiler leaves out the forward op's thread, and then the number alone has to do. */
static uint64_t sequence_key(const tt_event *op)
{
    uint64_t owner = tt_has_value(op, TT_V_SEQUENCE_THREAD) ? (uint64_t)op->value[TT_V_SEQUENCE_THREAD] : 0;
    return (uint64_t)op->value[TT_V_SEQUENCE] ^ owner << 36;
}

/* Several ops may show one number. The last is the one that made the autograd node. */
static bool remember_forward(tt_origins *o, uint64_t key, uint32_t process, tt_origin *op)
{
    uint32_t at = tt_map_get(&o->forward_at, key, process);
    op->node = at == TT_NONE ? ++o->forward_count : o->forwards.at[at].node;
    if (at == TT_NONE) {
        at = (uint32_t)((op->node - 1) % tt_node_window(o->trace));
        if (at < o->forwards.len)
            tt_map_take(&o->forward_at, o->forwards.at[at].key, o->forwards.at[at].process);
        if (!TT_EXTEND(o->forwards, (size_t)at + 1) || !tt_map_put(&o->forward_at, key, process, at))
            return false;
    }
    o->forwards.at[at] = (forward_op){key, process, op->op, op->module, op->identity, op->node};
    return true;
}

static void take_forward(tt_origin *to, const forward_op *op)
{
    to->module = op->module;
    to->forward = op->op;
    to->node = op->node;
    to->forward_identity = op->identity;
}

static bool link_sequence(tt_origins *o, const tt_event *event, open_span *span)
{
    tt_origin *origin = &span->origin;
    uint32_t process = o->trace->names.tracks.at[event->track].process;
    if (!tt_meaning_of(o->trace, event->site)->is_backward_node)
        return remember_forward(o, sequence_key(event), process, origin);
    uint32_t at = tt_map_get(&o->forward_at, sequence_key(event), process);
    if (at == TT_NONE)
        return true;
    take_forward(origin, &o->forwards.at[at]);
    /* The engine's op around it goes on to add up the gradients. */
    tt_origin *outer = span->outer ? &o->spans.at[span->outer - 1].origin : NULL;
    if (outer && tt_meaning_of(o->trace, outer->op)->is_engine_op)
        take_forward(outer, &o->forwards.at[at]);
    return true;
}

static void close_span(tt_origins *o, uint32_t slot)
{
    open_span *span = &o->spans.at[slot];
    thread *t = &o->threads[span->track];
    if (!span->is_open)
        return;
    span->is_open = false;
    if (t->op == slot + 1)
        t->op = span->outer && o->spans.at[span->outer - 1].is_open ? span->outer : 0;
    for (size_t i = t->modules.len; !span->origin.identity.nth && i--;)
        if (t->modules.at[i].slot == slot) {
            memmove(t->modules.at + i, t->modules.at + i + 1, (--t->modules.len - i) * sizeof *t->modules.at);
            break;
        }
}

/* A module that runs in the backward pass, as a checkpointed one does, speaks for itself. */
static tt_origin around(const tt_origins *o, const thread *t)
{
    tt_origin origin = t->op ? o->spans.at[t->op - 1].origin : (tt_origin){0};
    if (t->modules.len) {
        const open_module *module = &t->modules.at[t->modules.len - 1];
        if (!origin.forward || o->spans.at[module->slot].origin.forward)
            origin.module = module->site;
    }
    return origin;
}

bool tt_origins_see(tt_origins *o, const tt_event *event, const tt_context *context, tt_origin *out)
{
    thread *t = &o->threads[event->track];
    if (context->kind != TT_EV_OP && !tt_is_module(o->trace, context->kind, event->site)) {
        *out = around(o, t);
        return true;
    }
    if (!TT_EXTEND(o->spans, (size_t)context->slot + 1))
        return false;
    open_span *span = &o->spans.at[context->slot];
    *out = span->origin;
    close_span(o, context->slot); /* At a beginning: the slot's last span, if its end was lost. */
    if (event->kind == TT_EV_END)
        return true;
    *span = (open_span){around(o, t), event->track, t->op, true};
    bool ok;
    if (event->kind != TT_EV_OP) {
        span->origin.module = event->site;
        span->origin.identity = (tt_identity){0};
        ok = TT_PUSH(t->modules, (open_module){context->slot, event->site});
    } else {
        span->origin.op = event->site;
        span->origin.identity = context->identity;
        t->op = context->slot + 1;
        ok = !tt_has_value(event, TT_V_SEQUENCE) || link_sequence(o, event, span);
    }
    *out = span->origin;
    return ok;
}

uint32_t tt_origins_open_module(const tt_origins *o, uint32_t track)
{
    const thread *t = &o->threads[track];
    return t->modules.len ? t->modules.at[t->modules.len - 1].site : 0;
}

void tt_origins_free(tt_origins *o)
{
    if (!o)
        return;
    for (size_t i = 0; i < o->trace->names.tracks.len; i++)
        free(o->threads[i].modules.at);
    free(o->threads);
    free(o->spans.at);
    free(o->forwards.at);
    tt_map_free(&o->forward_at);
    free(o);
}

void tt_put_origin(tt_table *table, const tt_trace *trace, const tt_origin *origin)
{
    const tt_names *names = &trace->names;
    tt_buf text = {0};
    tt_put_text(table, tt_site_name(names, origin->module));
    tt_attribute_text(&text, names, origin->op, TT_STR(TT_RECORDED_PHASE));
    tt_put_text(table, tt_buf_view(&text));
    text.len = 0;
    tt_identity_text(&text, trace, tt_names_site(names, origin->forward)->name, origin->forward_identity);
    tt_put_text(table, tt_buf_view(&text));
    table->next->text.failed |= text.failed;
    free(text.at);
}
