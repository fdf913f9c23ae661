/* Finds recompilation. The compiler reports its own time only to torch.profiler, but every trace shows a function's
 * guards being checked, and then a version of it that has not run before. */
#include "analysis/tips/watch.h"
#include "core/attribute.h"

/* Compiling takes longer than this. A version that starts sooner was compiled before the trace began. */
enum { QUICKEST_COMPILE_NS = 2000000 };

/* `steady` takes steps that compile for warm-up, however many there are. */
static bool counts(const tt_query *q, const tt_tip_event *seen)
{
    return q->selection.rule == TT_STEPS_STEADY && !q->selection.given.warmup
               ? tt_keeps_time(q, seen)
               : tt_keeps_moment(q, seen->context->step, seen->event->time);
}

bool tt_watch_compiles(tt_watch *w, const tt_tip_event *seen)
{
    const tt_event *event = seen->event;
    if (seen->role == TT_ROLE_LOOKUP)
        w->looked_up.at[event->track] = event->time;
    uint32_t function, version;
    if (seen->role != TT_ROLE_REGION || event->kind == TT_EV_END ||
        !tt_parse_region(tt_site_name(&w->query->trace->names, event->site), &function, &version))
        return true;
    int64_t since = w->looked_up.at[event->track];
    w->looked_up.at[event->track] = 0;
    uint64_t key = tt_blame_key(function, version);
    if (tt_map_get(&w->regions, key, seen->session) != TT_NONE)
        return true;
    if (!tt_map_put(&w->regions, key, seen->session, 0))
        return false;
    if (!version || !since || event->time - since < QUICKEST_COMPILE_NS || !counts(w->query, seen))
        return true;
    uint32_t number =
        tt_blame_find(&w->blame, tt_blame_key(seen->session, function), (tt_culprit){.tip = TT_TIP_RECOMPILATION});
    if (!number)
        return false;
    tt_culprit *culprit = tt_blame_at(&w->blame, number);
    culprit->site = event->site;
    culprit->count++;
    culprit->ns += (double)(event->time - since);
    return true;
}
