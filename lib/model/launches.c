#include "model/launches.h"
#include "core/attribute.h"
#include "util/text.h"

bool tt_launches_add(tt_launches *l, const tt_event *call, tt_context *context)
{
    if (!tt_has_value(call, TT_V_CORRELATION))
        return true;
    /* A thread that polls an event or a stream would push real launches out of the window. */
    tt_str name = tt_site_name(l->names, call->site);
    if (name.len > strlen("Query") && tt_str_ends(name, TT_STR("Query")))
        return true;
    tt_launch launch = {.time = call->time,
                        .correlation = call->value[TT_V_CORRELATION],
                        .process = l->names->tracks.at[call->track].process,
                        .step = context->step,
                        .track = call->track,
                        .in_op = context->outer != TT_NONE};
    /* A runtime call and the driver call inside it can share an id. The outer one is the launch. */
    uint32_t known = tt_map_get(&l->by_correlation, (uint64_t)launch.correlation, launch.process);
    if (known != TT_NONE && l->ring.at[known].track == launch.track && l->ring.at[known].step == launch.step &&
        (l->count - 1) % l->window == known)
        return true;
    uint32_t at = (uint32_t)(l->count % l->window);
    if (at < l->ring.len) {
        const tt_launch *old = &l->ring.at[at];
        if (tt_map_get(&l->by_correlation, (uint64_t)old->correlation, old->process) == at)
            tt_map_take(&l->by_correlation, (uint64_t)old->correlation, old->process);
    } else if (!TT_PUSH(l->ring, launch)) {
        return false;
    }
    if (!TT_EXTEND(l->least, (size_t)launch.process + 1))
        return false;
    l->least.at[launch.process] = TT_MAX(l->least.at[launch.process], ~(uint64_t)launch.correlation);
    l->ring.at[at] = launch;
    context->launch = ++l->count;
    return tt_map_put(&l->by_correlation, (uint64_t)launch.correlation, launch.process, at);
}

bool tt_launches_link(const tt_launches *l, const tt_event *work, tt_context *context)
{
    uint32_t at = tt_map_get(&l->by_correlation, (uint64_t)work->value[TT_V_CORRELATION],
                             l->names->tracks.at[work->track].process);
    if (at == TT_NONE)
        return false;
    const tt_launch *launch = &l->ring.at[at];
    context->step = launch->step;
    context->in_op = launch->in_op;
    context->launch = l->count - (l->count - 1 - at) % l->window;
    context->launch_time = launch->time;
    return true;
}

bool tt_launch_predates(const tt_launches *l, const tt_event *work)
{
    uint32_t process = l->names->tracks.at[work->track].process;
    return process < l->least.len && l->least.at[process] &&
           (uint64_t)work->value[TT_V_CORRELATION] < ~l->least.at[process];
}

void tt_launches_free(tt_launches *l)
{
    free(l->least.at);
    free(l->ring.at);
    tt_map_free(&l->by_correlation);
}
