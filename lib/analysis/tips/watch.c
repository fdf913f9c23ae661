#include "analysis/tips/watch.h"

/* Tensors add nothing to their op's site, and the rest is not the program's doing. */
static bool is_ignored(unsigned kind)
{
    return tt_is_tensor(kind) || kind == TT_EV_PROFILER || kind == TT_EV_PROFILER_MARK || kind == TT_EV_DEVICE_NOTE;
}

static const tt_site_facts *facts_of(tt_watch *w, uint32_t site, unsigned kind)
{
    tt_site_facts *facts = &w->facts[site];
    if (TT_UNLIKELY(facts->kind != kind)) {
        *facts = tt_site_facts_of(&w->query->trace->names, site, kind);
        w->has_torch |= facts->is_aten || facts->role == TT_ROLE_FETCH;
        w->has_shapes |= facts->has_shapes;
        w->has_host_memory |= facts->role == TT_ROLE_HOST_MEMORY;
        w->has_host_copies |= facts->role == TT_ROLE_HOST_COPY;
        w->has_nameless_regions |= facts->role == TT_ROLE_NAMELESS_REGION;
    }
    return facts;
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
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
        /* An allocator's events share their sites. */
        tt_sighting seen = {event, context, facts_of(w, event->site, tt_is_memory(kind) ? TT_EV_ALLOC : kind),
                            step->session, counts};
        TT_NEED(tt_watch_ops(w, &seen) && tt_watch_stalls(w, &seen), err);
        TT_NEED(!seen.facts->role || (tt_watch_compiles(w, &seen) && tt_watch_allocators(w, &seen)), err);
    }
    return TT_OK;
}

tt_status tt_watch_run(tt_watch *w, tt_query *q, tt_error *err)
{
    w->query = q;
    w->has_steps = q->kinds & TT_KIND_BIT(TT_EV_ITER_START);
    w->facts = calloc(q->trace->names.sites.items.len, sizeof *w->facts);
    w->ops = tt_op_watch_new(q);
    w->stalls = tt_stall_watch_new(q);
    TT_NEED(w->facts && w->ops && w->stalls, err);
    TT_NEED(TT_EXTEND(w->looked_up, q->trace->names.tracks.len) && TT_EXTEND(w->releases, q->steps.sessions.len), err);
    return tt_query_run(q, (tt_observer){see, w}, err);
}

void tt_watch_free(tt_watch *w)
{
    tt_blame_free(&w->blame);
    free(w->facts);
    tt_op_watch_free(w->ops);
    tt_stall_watch_free(w->stalls);
    tt_map_free(&w->regions);
    tt_map_free(&w->block_culprits);
    tt_map_free(&w->block_calls);
    free(w->releases.at);
    free(w->looked_up.at);
}
