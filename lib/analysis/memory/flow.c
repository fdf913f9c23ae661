#include "analysis/memory/flow.h"

bool tt_flow_init(tt_flow *f, const tt_trace *trace)
{
    *f = (tt_flow){.trace = trace,
                   .origins = tt_origins_new(trace),
                   .threads = calloc(trace->names.tracks.len + 1, sizeof *f->threads),
                   .processes = calloc(trace->sources.len + 1, sizeof *f->processes)};
    for (size_t i = 0; f->processes && i < trace->sources.len; i++)
        f->processes[i].is_in_step = !(trace->sources.at[i]->kinds & TT_KIND_BIT(TT_EV_ITER_START));
    return f->origins && f->threads && f->processes;
}

static tt_training_phase enter_phase(tt_flow_process *process, tt_training_phase phase)
{
    process->turn += phase && phase != process->phase;
    if (phase)
        process->phase = (uint8_t)phase;
    process->has_backward |= phase == TT_IN_BACKWARD;
    return phase;
}

tt_training_phase tt_flow_phase(tt_flow *f, uint32_t track, uint32_t site)
{
    const tt_flow_thread *t = &f->threads[track];
    if (tt_meaning_of(f->trace, site)->recorded_phase)
        return enter_phase(tt_flow_process_of(f, track), f->context->phase);
    if (t->serial)
        return t->phase;
    return f->context->in_phase_range ? f->context->phase : TT_IN_NO_PHASE;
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
    t->serial = t->nodes.len = t->op = 0;
    t->tag = (tt_flow_tag){0};
}

static void begin_outermost(tt_flow *f, const tt_event *event, const tt_context *context)
{
    tt_flow_thread *t = &f->threads[event->track];
    tt_flow_process *process = tt_flow_process_of(f, event->track);
    end_outermost(f, t);
    /* What is made before the steps, such as the weights, is no activation. */
    bool is_setup = context->phase_is_by_order && !process->is_in_step;
    t->op = event->site;
    t->slot = context->slot;
    t->serial = ++f->ops;
    t->phase = (uint8_t)enter_phase(process, is_setup ? TT_IN_NO_PHASE : context->phase);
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

static bool see_users_frame(tt_flow_thread *t, const tt_event *event, const tt_context *context)
{
    if (event->kind != TT_EV_END)
        return TT_PUSH(t->frames, (tt_flow_span){context->slot, event->site});
    for (size_t i = t->frames.len; i--;)
        if (t->frames.at[i].slot == context->slot) {
            t->frames.len--;
            memmove(t->frames.at + i, t->frames.at + i + 1, (t->frames.len - i) * sizeof *t->frames.at);
            break;
        }
    return true;
}

bool tt_flow_see(tt_flow *f, const tt_event *event, const tt_context *context)
{
    f->context = context;
    if (!tt_origins_see(f->origins, event, context, &f->origin))
        return false;
    tt_flow_thread *t = &f->threads[event->track];
    if (context->kind == TT_EV_SCOPE || context->kind == TT_EV_FRAME)
        return !tt_meaning_of(f->trace, event->site)->is_users_frame || see_users_frame(t, event, context);
    if (event->kind == TT_EV_OP && context->kind) {
        if (context->outer == TT_NONE)
            begin_outermost(f, event, context);
        return !tt_has_value(event, TT_V_SEQUENCE) || see_numbered(f, event);
    }
    if (context->kind == TT_EV_OP && t->serial && t->slot == context->slot) {
        end_outermost(f, t);
    } else if ((event->kind == TT_EV_ITER_START || event->kind == TT_EV_ITER_END) && !tt_is_auxiliary(event)) {
        tt_flow_process *process = tt_flow_process_of(f, event->track);
        process->is_in_step = event->kind == TT_EV_ITER_START;
        process->steps += process->is_in_step;
        process->turn++;
    }
    return true;
}

void tt_flow_free(tt_flow *f)
{
    for (size_t i = 0; f->threads && i < f->trace->names.tracks.len; i++) {
        free(f->threads[i].nodes.at);
        free(f->threads[i].frames.at);
    }
    tt_origins_free(f->origins);
    free(f->threads);
    free(f->processes);
    free(f->nodes.at);
}
