#include "analysis/tips/watch.h"

/* Tensors add nothing to their op's site, and the rest is not the program's doing. */
static bool is_ignored(unsigned kind)
{
    return tt_is_tensor(kind) || kind == TT_EV_PROFILER || kind == TT_EV_PROFILER_MARK || kind == TT_EV_DEVICE_NOTE;
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
    static const tt_inputs no_inputs;
    tt_watch *w = state;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_context *context = &batch.contexts[i];
        unsigned kind = context->kind;
        if (is_ignored(kind) || !tt_is_real(event, context))
            continue;
        const tt_step *step = tt_query_step(q, context->step);
        /* What surrounds a loop is not repeated, and a loader's workers matter only when they are waited for. */
        bool counts = (step->numbered || !w->has_steps) &&
                      tt_keeps_moment(q, context->step, event->kind == TT_EV_END ? context->begin : event->time);
        const tt_site_meaning *meaning = tt_meaning_of(q->trace, event->site);
        tt_tip_event seen = {event,         context, meaning, &no_inputs, tt_role_in(&meaning->roles, kind),
                             step->session, counts};
        if (event->kind == TT_EV_OP && meaning->roles.is_aten)
            seen.inputs = &tt_figures_of(q->trace, event->site)->inputs;
        w->roles |= 1u << seen.role;
        w->has_aten |= meaning->roles.is_aten && (kind == TT_EV_OP || kind == TT_EV_SCOPE);
        w->has_shapes |= seen.inputs->has_shapes;
        TT_NEED(tt_watch_ops(w, &seen) && tt_watch_stalls(w, &seen), err);
        TT_NEED(!seen.role || (tt_watch_compiles(w, &seen) && tt_watch_allocators(w, &seen)), err);
    }
    return TT_OK;
}

tt_status tt_watch_begin(tt_watch *w, tt_query *q, tt_observer *observer, tt_error *err)
{
    w->query = q;
    w->has_steps = q->kinds & TT_KIND_BIT(TT_EV_ITER_START);
    w->ops = tt_op_watch_new(q);
    w->stalls = tt_stall_watch_new(q);
    TT_NEED(w->ops && w->stalls, err);
    TT_NEED(TT_EXTEND(w->looked_up, q->trace->names.tracks.len) && TT_EXTEND(w->releases, q->steps.sessions.len), err);
    *observer = (tt_observer){.update = see, .state = w, .query = q, .needs.unwanted.kinds = TT_TENSOR_KINDS};
    return TT_OK;
}

void tt_watch_free(tt_watch *w)
{
    tt_blame_free(&w->blame);
    tt_op_watch_free(w->ops);
    tt_stall_watch_free(w->stalls);
    tt_map_free(&w->regions);
    tt_map_free(&w->block_culprits);
    tt_map_free(&w->block_calls);
    free(w->releases.at);
    free(w->looked_up.at);
}
