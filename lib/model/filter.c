/* The filters that go by names. Patterns are matched once a site, not once an event. */
#include "core/attribute.h"
#include "model/query.h"
#include "util/text.h"

enum {
    JUDGED = 1,
    NAME_WANTED = 2,
    KERNEL_WANTED = 4,
    DEVICE_WANTED = 8,
    DROPPED = 16,
    INTERNAL = 32,
    HAS_DEVICE = 64,
};

/* A graph's work also goes by the type of the op that it was captured in. */
static bool captured_op_matches(const tt_query *q, uint32_t site, tt_globs globs)
{
    tt_buf op = {0};
    if (globs.count)
        tt_attribute_text(&op, &q->trace->names, site, TT_STR(TT_CAPTURED_OP));
    bool matches = op.len && tt_globs_match(globs, tt_buf_string(&op));
    free(op.at);
    return matches;
}

static unsigned judge(const tt_query *q, uint32_t id)
{
    const tt_select *given = &q->selection.given;
    const tt_site *site = tt_names_site(&q->trace->names, id);
    tt_str name = tt_trace_string(q->trace, site->name), type = tt_trace_string(q->trace, site->type);
    tt_str kernel = type.len ? type : name;
    bool internal = tt_str_equal(name, TT_STR("_SOURCE")) || tt_str_equal(kernel, TT_STR("_Send")) ||
                    tt_str_equal(kernel, TT_STR("_Recv"));
    return JUDGED | (tt_globs_match(given->op, name) ? NAME_WANTED : 0) |
           (tt_globs_match(given->kernel, kernel) || captured_op_matches(q, id, given->kernel) ? KERNEL_WANTED : 0) |
           (tt_device_matches(given->device, tt_trace_string(q->trace, site->device)) ? DEVICE_WANTED : 0) |
           (tt_globs_match(given->drop, name) || tt_globs_match(given->drop, kernel) ||
                    captured_op_matches(q, id, given->drop)
                ? DROPPED
                : 0) |
           (internal ? INTERNAL : 0) | (site->device ? HAS_DEVICE : 0);
}

static unsigned verdict_on(tt_query *q, uint32_t site)
{
    if (TT_UNLIKELY(!q->site_verdicts[site]))
        q->site_verdicts[site] = (uint8_t)judge(q, site);
    return q->site_verdicts[site];
}

bool tt_keeps_kernel(tt_query *q, uint32_t site)
{
    return !q->selection.given.kernel.count || verdict_on(q, site) & KERNEL_WANTED;
}

bool tt_keeps_op(tt_query *q, uint32_t site, unsigned kind, const tt_identity *identity)
{
    const tt_select *given = &q->selection.given;
    unsigned verdict = verdict_on(q, site);
    bool is_op = tt_has_kernel(kind);
    bool internal = is_op ? verdict & INTERNAL : kind == TT_EV_PROFILER || kind == TT_EV_PROFILER_MARK;
    if (verdict & DROPPED || (internal && !given->keep_internal && !(q->flags & TT_QUERY_INTERNAL)))
        return false;
    if (!is_op)
        return !tt_has_filters(given, TT_FILTER_OP | TT_FILTER_KERNEL);
    bool wanted = !given->op.count || verdict & NAME_WANTED;
    if (kind == TT_EV_PHASE || !identity->nth || (wanted && !given->drop.count))
        return wanted;
    q->op.len = 0;
    tt_identity_text(&q->op, q->trace, tt_names_site(&q->trace->names, site)->name, *identity);
    tt_str op = tt_buf_string(&q->op);
    return (wanted || tt_globs_match(given->op, op)) && !tt_globs_match(given->drop, op);
}

bool tt_keeps_device(tt_query *q, uint32_t site, bool on_host)
{
    tt_globs wanted = q->selection.given.device;
    if (!wanted.count)
        return true;
    unsigned verdict = verdict_on(q, site);
    return verdict & HAS_DEVICE ? verdict & DEVICE_WANTED : on_host && tt_device_matches(wanted, TT_STR("cpu"));
}

bool tt_keeps_event(tt_query *q, const tt_event *event, const tt_context *context)
{
    return tt_keeps_moment(q, context->step, event->time) && tt_keeps_kernel(q, event->site) &&
           tt_keeps_op(q, event->site, context->kind, &context->identity) &&
           tt_keeps_device(q, event->site, context->kind > TT_EV_END);
}
