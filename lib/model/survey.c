#include "model/survey.h"

#include <inttypes.h>

#include "torch/serving.h"

typedef enum { OPS_OF_STEP, KERNELS_OF_STEP, OPS_OF_GROUP, KERNELS_OF_GROUP } name_set;

/* Names are numbered as they appear, so one step's lie close together, and a word of bits holds many of them. */
static bool count_if_new(tt_survey *s, name_set set, uint32_t owner, uint32_t name, uint32_t *count)
{
    enum { BITS = 31 }; /* All 32 would be the map's mark of an empty slot. */
    uint64_t key = (uint64_t)(name / BITS) << 2 | set;
    uint32_t word = tt_map_get(&s->seen, key, owner), bit = 1u << name % BITS;
    word = word == TT_NONE ? 0 : word;
    if (word & bit)
        return true;
    ++*count;
    return tt_map_put(&s->seen, key, owner, word | bit);
}

static bool count_op(tt_survey *s, tt_query *q, const tt_event *event, uint32_t index)
{
    tt_step *step = &q->steps.steps.at[index];
    uint32_t at = tt_map_get(&s->by_number, (uint64_t)step->number, 0);
    if (at == TT_NONE) {
        at = (uint32_t)s->groups.len;
        if (!TT_PUSH(s->groups, (tt_step_group){.number = step->number}) ||
            !tt_map_put(&s->by_number, (uint64_t)step->number, 0, at))
            return false;
    }
    tt_step_group *group = &s->groups.at[at];
    const tt_site *site = tt_names_site(&q->trace->names, event->site);
    uint32_t kernel = tt_kernel_of(site, event->kind);
    uint32_t kernels = step->kernels;
    return count_if_new(s, KERNELS_OF_STEP, index, kernel, &step->kernels) &&
           (step->kernels == kernels || count_if_new(s, KERNELS_OF_GROUP, at, kernel, &group->kernels)) &&
           (event->kind != TT_EV_PHASE || (count_if_new(s, OPS_OF_STEP, index, site->name, &step->ops) &&
                                           count_if_new(s, OPS_OF_GROUP, at, site->name, &group->ops)));
}

static bool see_label(tt_survey *s, tt_query *q, const tt_event *event, uint32_t index)
{
    const tt_site_content *site = tt_content_of_site(&s->contents, event->site);
    uint32_t name = tt_names_site(&q->trace->names, event->site)->name;
    if (event->kind == TT_EV_MARK && site->is_kind)
        q->steps.steps.at[index].content.given_kind = name;
    if (event->kind != TT_EV_COUNTER || !site->is_amount)
        return true;
    double value = (double)event->value[TT_V_INTEGER];
    if (tt_has_value(event, TT_V_REAL))
        memcpy(&value, &event->value[TT_V_REAL], sizeof value);
    return tt_step_add_amount(&q->steps, index, name, value);
}

static bool see_server(tt_survey *s, tt_query *q, const tt_event *event, const tt_context *context)
{
    uint32_t *open = &s->serving[event->track];
    if (event->kind == TT_EV_END)
        *open = *open == context->slot + 1 ? 0 : *open;
    if (event->kind == TT_EV_END || *open || !tt_content_of_site(&s->contents, event->site)->is_served)
        return true;
    *open = context->slot + 1;
    tt_served_step served =
        tt_served_step_of(tt_trace_string(q->trace, tt_names_site(&q->trace->names, event->site)->name));
    if (served.service != TT_SERVES_OTHER)
        q->steps.steps.at[context->step].content.given_kind = TT_SERVICE_STRING(served.service);
    return served.tokens < 0 || tt_step_add_amount(&q->steps, context->step, TT_TOKENS_STRING, served.tokens);
}

/* Nine in ten of an executor's events are an ordinary op's later phases, which only count and move the step's end. */
static size_t pass_later_phases(tt_survey *s, tt_query *q, tt_batch batch, size_t first)
{
    uint32_t index = batch.contexts[first].step;
    tt_step *step = &q->steps.steps.at[index];
    size_t end = first;
    for (const tt_event *event = batch.events + first; end < batch.count; end++, event++) {
        const tt_site_content *site = &s->contents.sites[event->site];
        if (event->kind != TT_EV_PHASE || event->has & TT_IS_RESTATED || batch.contexts[end].step != index ||
            s->last_step[event->site] != index + 1 || site->pass | site->queries | site->is_detach | site->is_echo ||
            event->time < step->start)
            break;
    }
    if (end > first) {
        step->phase_events += end - first;
        step->end = step->ended ? step->end : batch.events[end - 1].time;
        step->content.ends_detaching = false;
    }
    return end;
}

static tt_status see(void *state, tt_query *q, tt_batch batch, tt_error *err)
{
    tt_survey *s = state;
    bool has_phases = tt_trace_has(q->trace, TT_EV_PHASE) && !q->is_window;
    for (size_t i = 0; i < batch.count; i++) {
        if (has_phases && (i = pass_later_phases(s, q, batch, i)) == batch.count)
            break;
        const tt_event *event = &batch.events[i];
        uint32_t index = batch.contexts[i].step;
        tt_step *step = &q->steps.steps.at[index];
        if (!tt_is_real(event, &batch.contexts[i]) || step->lacks_detail ||
            (TT_UNLIKELY(q->is_window) && !tt_keeps_moment(q, index, tt_moment_of(event, &batch.contexts[i]))))
            continue;
        unsigned kind = event->kind;
        if (!step->started && (kind == TT_EV_ITER_START || event->time < step->start))
            step->start = event->time;
        if (kind == TT_EV_ITER_START && step->ended && step->numbered && !s->restarts++)
            s->first_restarted = step->number;
        step->started |= kind == TT_EV_ITER_START;
        step->ended = kind == TT_EV_ITER_END || (step->ended && kind != TT_EV_ITER_START);
        if (kind == TT_EV_ITER_END || !step->ended)
            step->end = event->time;
        step->phase_events += kind == TT_EV_PHASE;
        step->ops += kind == TT_EV_OP; /* Every op span is a distinct op. */
        step->device_events += tt_is_device_work(kind);
        if (kind == TT_EV_OP || kind == TT_EV_PHASE)
            tt_content_see_op(&s->contents, &step->content, event,
                              kind == TT_EV_OP && !s->is_rough && batch.contexts[i].outer == TT_NONE);
        else if ((kind == TT_EV_MARK || kind == TT_EV_COUNTER) && step->numbered)
            TT_NEED(see_label(s, q, event, index), err);
        else if (s->serving && batch.contexts[i].kind == TT_EV_SCOPE && step->numbered)
            TT_NEED(see_server(s, q, event, &batch.contexts[i]), err);
        if ((kind == TT_EV_PHASE || (kind == TT_EV_OP && !s->is_rough)) && s->last_step[event->site] != index + 1 &&
            step->numbered) {
            s->last_step[event->site] = index + 1;
            TT_NEED(count_op(s, q, event, index), err);
        }
    }
    return s->also.see ? s->also.see(s->also.context, q, batch, err) : TT_OK;
}

void tt_see_fetch(tt_query *q, const tt_event *event, const tt_context *context)
{
    if (event->kind == TT_EV_END &&
        (context->kind == TT_EV_SCOPE || (context->kind == TT_EV_OP && context->outer == TT_NONE)) &&
        tt_str_starts(tt_trace_string(q->trace, tt_names_site(&q->trace->names, event->site)->name),
                      TT_STR("enumerate(DataLoader)#")))
        q->steps.steps.at[context->step].fetching += event->time - context->begin;
}

tt_status tt_survey_run(tt_survey *s, tt_query *q, tt_error *err)
{
    TT_NEED(s->last_step = calloc(q->trace->names.sites.items.len, sizeof *s->last_step), err);
    TT_NEED(tt_content_reader_init(&s->contents, &q->trace->names), err);
    /* A recorded step is not the server's own, and its program has its own way to say all this. */
    if ((q->cuts.len || !tt_has_recorded_steps(q->trace)) && !tt_has_step_labels(&q->trace->names))
        TT_NEED(s->serving = calloc(q->trace->names.tracks.len + 1, sizeof *s->serving), err);
    s->is_rough = q->flags & TT_QUERY_ROUGH_SURVEY && !s->also.see && !q->cuts.len &&
                  q->selection.rule != TT_STEPS_SALUS && tt_has_recorded_steps(q->trace);
    uint64_t marks = TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_ITER_END);
    marks |= tt_has_step_labels(&q->trace->names) ? TT_KIND_BIT(TT_EV_MARK) | TT_KIND_BIT(TT_EV_COUNTER) : 0;
    uint64_t ops = TT_KIND_BIT(TT_EV_OP) | TT_KIND_BIT(TT_EV_PHASE);
    if (s->is_rough)
        q->to_read.unwanted = (tt_unwanted){~(marks | ops), TT_KNOWN_KINDS & ~marks};
    tt_status status = tt_query_run(q, (tt_observer){see, s}, err);
    q->to_read.unwanted = (tt_unwanted){0};
    TT_TRY(status);
    if (s->restarts)
        tt_note(&q->notes,
                "%" PRIu64 " iteration%s used a step number again, starting with %" PRId64
                ", and iterations of one number count as one step; --step-marker numbers them anew",
                s->restarts, tt_plural(s->restarts), s->first_restarted);
    /* Sessions that run the same code give their op spans the same names. */
    for (const tt_step *step = q->steps.steps.at; step < TT_END(q->steps.steps); step++) {
        uint32_t at = step->numbered ? tt_map_get(&s->by_number, (uint64_t)step->number, 0) : TT_NONE;
        if (at != TT_NONE)
            s->groups.at[at].ops = TT_MAX(s->groups.at[at].ops, step->ops);
    }
    return TT_OK;
}

void tt_survey_free(tt_survey *s)
{
    free(s->groups.at);
    free(s->last_step);
    free(s->serving);
    tt_content_reader_free(&s->contents);
    tt_map_free(&s->by_number);
    tt_map_free(&s->seen);
}
