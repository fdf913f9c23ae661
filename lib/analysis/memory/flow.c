#include "analysis/memory/flow.h"
#include "core/attribute.h"
#include "util/text.h"

/* A site's facts: the phase that it was recorded in, the phase that it begins, and two flags. */
enum { PHASE_MASK = 7, BEGINS_SHIFT = 3, USERS_FRAME = 64, KNOWN = 128 };

bool tt_flow_init(tt_flow *f, const tt_trace *trace)
{
    *f = (tt_flow){.trace = trace,
                   .origins = tt_origins_new(trace),
                   .threads = calloc(trace->names.tracks.len + 1, sizeof *f->threads),
                   .processes = calloc(trace->sources.len + 1, sizeof *f->processes),
                   .site_facts = calloc(trace->names.sites.items.len, 1)};
    for (size_t i = 0; f->processes && i < trace->sources.len; i++) {
        f->processes[i].is_kineto = tt_source_is(trace->sources.at[i], "kineto");
        f->processes[i].is_in_step = !(trace->sources.at[i]->kinds & TT_KIND_BIT(TT_EV_ITER_START));
    }
    return f->origins && f->threads && f->processes && f->site_facts;
}

/* torch.profiler calls a frame "train.py(12): step", and cuts off the folders that Python searches. */
static bool is_users_frame(tt_str name)
{
    return tt_str_has(name, "): ") && name.at[0] != '<' && !tt_str_starts(name, TT_STR("torch/")) &&
           !tt_str_has(name, "-packages/torch/");
}

static unsigned facts_of(tt_flow *f, uint32_t site)
{
    if (TT_UNLIKELY(!f->site_facts[site])) {
        const tt_names *names = &f->trace->names;
        tt_str name = tt_site_name(names, site);
        f->site_facts[site] =
            (uint8_t)(KNOWN | tt_recorded_phase(names, site) | tt_phase_begun_by(name) << BEGINS_SHIFT |
                      (is_users_frame(name) ? USERS_FRAME : 0));
    }
    return f->site_facts[site];
}

static tt_flow_process *process_of(const tt_flow *f, uint32_t track)
{
    return &f->processes[f->trace->names.tracks.at[track].process];
}

static tt_training_phase enter_phase(tt_flow_process *process, tt_training_phase phase)
{
    process->turn += phase && phase != process->phase;
    process->phase = phase ? (uint8_t)phase : process->phase;
    process->has_backward |= phase == TT_IN_BACKWARD;
    return phase;
}

tt_training_phase tt_flow_phase(tt_flow *f, uint32_t track, uint32_t site)
{
    const tt_flow_thread *t = &f->threads[track];
    tt_training_phase own = facts_of(f, site) & PHASE_MASK;
    if (own || t->serial)
        return own ? enter_phase(process_of(f, track), own) : t->phase;
    return t->scopes.len ? t->scopes.at[t->scopes.len - 1].phase : TT_IN_NO_PHASE;
}

tt_node *tt_flow_node(const tt_flow *f, uint64_t number)
{
    size_t at = (size_t)((number - 1) % tt_node_window(f->trace));
    return number && at < f->nodes.len && f->nodes.at[at].number == number ? &f->nodes.at[at] : NULL;
}

static void end_outermost(tt_flow *f, tt_flow_thread *t)
{
    for (size_t i = 0; i < t->nodes.len; i++) {
        tt_node *node = tt_flow_node(f, t->nodes.at[i]);
        if (node)
            node->tag = t->tag;
    }
    t->serial = t->nodes.len = t->op = t->tag = 0;
}

static void begin_outermost(tt_flow *f, const tt_event *event, const tt_context *context)
{
    tt_flow_thread *t = &f->threads[event->track];
    tt_flow_process *process = process_of(f, event->track);
    end_outermost(f, t);
    unsigned facts = facts_of(f, event->site), phase = facts & PHASE_MASK;
    phase = phase ? phase : facts >> BEGINS_SHIFT & PHASE_MASK;
    phase = phase || !t->scopes.len ? phase : t->scopes.at[t->scopes.len - 1].phase;
    if (!phase && (f->origin.module || (process->is_kineto && process->is_in_step)))
        phase = TT_IN_FORWARD;
    t->op = event->site;
    t->slot = context->slot;
    t->serial = ++f->ops;
    t->phase = (uint8_t)enter_phase(process, phase);
}

static bool see_numbered(tt_flow *f, const tt_event *op)
{
    tt_flow_thread *t = &f->threads[op->track];
    uint64_t number = f->origin.node;
    bool is_backward = f->origin.forward && tt_flow_node(f, number) && t->phase == TT_IN_BACKWARD;
    if (is_backward)
        tt_flow_node(f, number)->ran_backward = true;
    if (is_backward || !number)
        return true;
    tt_node *before = t->node == number ? NULL : tt_flow_node(f, t->node);
    if (before)
        before->was_made = true;
    size_t at = (size_t)((number - 1) % tt_node_window(f->trace));
    if (!TT_EXTEND(f->nodes, at + 1))
        return false;
    f->nodes.at[at] = (tt_node){.number = t->node = number, .op = t->serial, .track = op->track};
    return TT_PUSH(t->nodes, number);
}

static void forget(tt_flow_span *spans, size_t *len, uint32_t slot)
{
    for (size_t i = *len; i--;)
        if (spans[i].slot == slot) {
            memmove(spans + i, spans + i + 1, (--*len - i) * sizeof *spans);
            return;
        }
}

static bool see_range(tt_flow *f, const tt_event *event, const tt_context *context)
{
    tt_flow_thread *t = &f->threads[event->track];
    unsigned facts = facts_of(f, event->site);
    tt_flow_span span = {context->slot, event->site, facts >> BEGINS_SHIFT & PHASE_MASK};
    if (!span.phase && !(facts & USERS_FRAME))
        return true;
    __typeof__(t->scopes) *open = span.phase ? &t->scopes : &t->frames;
    if (event->kind != TT_EV_END)
        return TT_PUSH(*open, span);
    forget(open->at, &open->len, context->slot);
    return true;
}

bool tt_flow_see(tt_flow *f, const tt_event *event, const tt_context *context)
{
    if (!tt_origins_see(f->origins, event, context, &f->origin))
        return false;
    tt_flow_thread *t = &f->threads[event->track];
    if (context->kind == TT_EV_SCOPE || context->kind == TT_EV_FRAME)
        return see_range(f, event, context);
    if (event->kind == TT_EV_OP && context->kind) {
        if (context->outer == TT_NONE)
            begin_outermost(f, event, context);
        return !tt_has_value(event, TT_V_SEQUENCE) || see_numbered(f, event);
    }
    if (context->kind == TT_EV_OP && t->serial && t->slot == context->slot) {
        end_outermost(f, t);
    } else if ((event->kind == TT_EV_ITER_START || event->kind == TT_EV_ITER_END) && !tt_is_auxiliary(event)) {
        tt_flow_process *process = process_of(f, event->track);
        process->is_in_step = event->kind == TT_EV_ITER_START;
        process->turn++;
    }
    return true;
}

void tt_flow_free(tt_flow *f)
{
    for (size_t i = 0; f->threads && i < f->trace->names.tracks.len; i++) {
        free(f->threads[i].nodes.at);
        free(f->threads[i].scopes.at);
        free(f->threads[i].frames.at);
    }
    tt_origins_free(f->origins);
    free(f->threads);
    free(f->processes);
    free(f->site_facts);
    free(f->nodes.at);
}
