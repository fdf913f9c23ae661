#include "model/phases.h"

/* An open span that gives a phase to what is inside it. */
typedef struct {
    uint32_t slot;
    uint8_t phase;
    bool in_range;
    bool may_call_closure; /* It is an optimizer's step, and nothing inside that has another phase. */
} enclosure;

typedef TT_VEC(enclosure) enclosures;

typedef struct {
    uint32_t forward_track, backward_track; /* The last to run each pass, plus one. */
    uint64_t sequence;                      /* The latest that an op has shown since the backward pass, plus one. */
    bool is_after_backward;
    bool in_closure; /* An optimizer's step is running the forward pass. */
} session;

struct tt_phases {
    const tt_trace *trace;
    const tt_step_table *steps;
    enclosures *open; /* By track. */
    session *sessions;
};

tt_phases *tt_phases_new(const tt_trace *trace, const tt_step_table *steps)
{
    tt_phases *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (tt_phases){trace, steps, calloc(trace->names.tracks.len + 1, sizeof *p->open),
                     calloc(steps->sessions.len + 1, sizeof *p->sessions)};
    if (p->open && p->sessions)
        return p;
    tt_phases_free(p);
    return NULL;
}

static enclosure innermost(const tt_phases *p, uint32_t track)
{
    return p->open[track].len ? TT_END(p->open[track])[-1] : (enclosure){0};
}

static bool take_slot(enclosures *open, uint32_t slot)
{
    for (size_t i = open->len; i--;)
        if (open->at[i].slot == slot) {
            open->len--;
            memmove(open->at + i, open->at + i + 1, (open->len - i) * sizeof *open->at);
            return true;
        }
    return false;
}

/* A span may end on another thread. */
static void leave(tt_phases *p, uint32_t track, uint32_t slot)
{
    bool found = take_slot(&p->open[track], slot);
    for (size_t other = 0; !found && other < p->trace->names.tracks.len; other++)
        found = take_slot(&p->open[other], slot);
}

static bool enter(tt_phases *p, session *s, const tt_event *event, uint32_t slot, tt_training_phase begins)
{
    enclosure it = innermost(p, event->track);
    it.slot = slot;
    it.in_range |= event->kind == TT_EV_SCOPE;
    it.may_call_closure = tt_meaning_of(p->trace, event->site)->is_optimizer_step;
    /* A module is the forward pass only where nothing else is going on; and what the backward pass runs is its own. */
    if (!it.phase || innermost(p, event->track).may_call_closure ||
        (begins != TT_IN_FORWARD && it.phase != TT_IN_BACKWARD))
        it.phase = (uint8_t)begins;
    if (begins == TT_IN_BACKWARD)
        *s =
            (session){.forward_track = s->forward_track, .backward_track = event->track + 1, .is_after_backward = true};
    if (begins == TT_IN_DATA)
        s->is_after_backward = false;
    return TT_PUSH(p->open[event->track], it);
}

/* Sequence numbers move on when an autograd graph grows, which shows the next forward pass where no step or loader
 * does. */
static void see_sequence(session *s, const tt_event *op)
{
    uint64_t sequence = (uint64_t)op->value[TT_V_SEQUENCE] + 1;
    if (s->sequence && sequence != s->sequence) {
        s->is_after_backward = false;
        s->forward_track = op->track + 1;
    }
    s->sequence = sequence;
}

static tt_training_phase phase_by_order(const tt_phases *p, const session *s, uint32_t track)
{
    const tt_source *source = p->trace->sources.at[p->trace->names.tracks.at[track].process];
    if (source->traits.phases == TT_PHASES_RECORDED ||
        (source->traits.phases == TT_PHASES_BY_ORDER_WITH_OPS && !(source->kinds & TT_KIND_BIT(TT_EV_OP))))
        return TT_IN_NO_PHASE;
    /* An old engine adds up gradients between its nodes, on its own thread. */
    if (s->backward_track == track + 1 && s->forward_track && s->forward_track != track + 1)
        return TT_IN_BACKWARD;
    return s->is_after_backward ? TT_IN_OPTIMIZER : TT_IN_FORWARD;
}

static bool see(tt_phases *p, const tt_event *event, tt_context *context)
{
    session *s = &p->sessions[p->steps->session_of_track[event->track]];
    const tt_site_meaning *site = tt_meaning_of(p->trace, event->site);
    tt_training_phase begins = TT_IN_NO_PHASE;
    if (context->kind == TT_EV_OP || context->kind == TT_EV_SCOPE)
        begins = site->begins_phase;
    else if (tt_is_module(p->trace, context->kind, event->site))
        begins = TT_IN_FORWARD;

    if (begins && event->kind == TT_EV_END) {
        leave(p, event->track, context->slot);
    } else if (begins) {
        if (!enter(p, s, event, context->slot, begins))
            return false;
    } else if (event->kind == TT_EV_ITER_START) {
        s->is_after_backward = false;
    } else if (event->kind == TT_EV_OP && tt_has_value(event, TT_V_SEQUENCE)) {
        enclosure it = innermost(p, event->track);
        if (!it.phase || it.phase == TT_IN_FORWARD || it.may_call_closure)
            see_sequence(s, event);
        /* The update itself follows a backward pass, and builds no graph. */
        s->in_closure |= it.may_call_closure && !s->is_after_backward;
    }
    s->in_closure &= !site->is_optimizer_step;

    enclosure around = innermost(p, event->track);
    context->in_phase_range = around.in_range;
    if (around.may_call_closure && s->in_closure)
        around.phase = TT_IN_FORWARD;
    context->phase = site->recorded_phase ? site->recorded_phase : around.phase;
    context->phase_is_by_order = !context->phase;
    if (context->phase_is_by_order)
        context->phase = (uint8_t)phase_by_order(p, s, event->track);
    return true;
}

bool tt_phases_see(tt_phases *p, tt_batch batch)
{
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        tt_context *context = &batch.contexts[i];
        if (tt_is_tensor(event->kind) || event->kind == TT_EV_FREE) /* Half of a recorded log. */
            context->in_phase_range = innermost(p, event->track).in_range;
        else if (!see(p, event, context))
            return false;
    }
    return true;
}

void tt_phases_free(tt_phases *p)
{
    if (!p)
        return;
    for (size_t i = 0; p->open && i < p->trace->names.tracks.len; i++)
        free(p->open[i].at);
    free(p->open);
    free(p->sessions);
    free(p);
}
