#include "views/plot/work.h"

#include "model/launches.h"
#include "torch/site.h"
#include "util/arrays.h"

enum { MOST_WAITING = 1 << 16 };

bool tt_follow_launch(tt_work_follower *f, tt_work_origin origin)
{
    size_t at = origin.launch % TT_LAUNCH_WINDOW;
    if (!TT_EXTEND(f->launches, at + 1))
        return false;
    f->launches.at[at] = origin;
    return true;
}

bool tt_follow_work(tt_work_follower *f, const tt_event *event, const tt_context *context)
{
    if (!TT_EXTEND(f->is_kept, (size_t)context->slot + 1))
        return false;
    bool *is_kept = &f->is_kept.at[context->slot];
    if (event->kind != TT_EV_END) {
        *is_kept = tt_is_real(event, context) && tt_keeps_event(f->query, event, context);
        return true;
    }
    tt_finished_work work = {.origin = {context->launch, TT_NONE, TT_CAUSE_OTHER_OPS},
                             .start = context->begin,
                             .end = TT_MAX(event->time, context->begin),
                             .site = event->site,
                             .track = event->track,
                             .kind = context->kind};
    return !*is_kept || !tt_is_real(event, context) || TT_PUSH(f->waiting, work);
}

bool tt_release_work(tt_work_follower *f, bool is_at_end)
{
    bool may_wait = !is_at_end && f->waiting.len < MOST_WAITING;
    size_t left = 0;
    for (size_t i = 0; i < f->waiting.len; i++) {
        tt_finished_work work = f->waiting.at[i];
        size_t at = work.origin.launch % TT_LAUNCH_WINDOW;
        if (work.origin.launch && at < f->launches.len && f->launches.at[at].launch == work.origin.launch) {
            work.origin = f->launches.at[at];
        } else if (work.origin.launch && may_wait) {
            f->waiting.at[left++] = work;
            continue;
        }
        work.origin.cause = (uint8_t)tt_cause_of_work(tt_meaning_of(f->query->trace, work.site), work.origin.cause);
        if (!f->take(f->context, &work))
            return false;
    }
    f->waiting.len = left;
    return true;
}

void tt_work_follower_free(tt_work_follower *f)
{
    TT_FREE_EACH(f->launches.at, f->is_kept.at, f->waiting.at);
}
