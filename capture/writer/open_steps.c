#include "writer/open_steps.h"

/* Only if it has the number `*step`, where that is given. */
static bool close_step(tt_open_steps *open, uint32_t session, bool auxiliary, const int64_t *step)
{
    for (tt_open_step *it = open->at; it < TT_END(*open); it++)
        if (it->session == session && it->auxiliary == auxiliary && (!step || it->step == *step)) {
            *it = open->at[--open->len];
            return true;
        }
    return false;
}

bool tt_open_steps_see(tt_open_steps *open, const tt_event *mark, uint32_t session)
{
    bool starts = mark->kind == TT_EV_ITER_START, auxiliary = tt_is_auxiliary(mark);
    const int64_t *step = !starts && mark->has & TT_HAS_STEP ? &mark->step : NULL;
    bool closed_inner = close_step(open, session, true, step);
    if (starts ? !auxiliary : !closed_inner)
        close_step(open, session, false, step);
    return !starts || TT_PUSH(*open, (tt_open_step){mark->step, session, auxiliary});
}

bool tt_open_steps_cancel(tt_open_steps *open, int64_t step)
{
    for (const tt_open_step *it = open->at; it < TT_END(*open); it++)
        if (!it->auxiliary && it->step == step)
            return close_step(open, it->session, false, NULL);
    return false;
}

bool tt_open_steps_have_main(const tt_open_steps *open)
{
    for (const tt_open_step *it = open->at; it < TT_END(*open); it++)
        if (!it->auxiliary)
            return true;
    return false;
}

tt_step_range tt_open_steps_range(const tt_open_steps *open)
{
    tt_step_range steps = TT_NO_STEPS;
    for (const tt_open_step *it = open->at; it < TT_END(*open); it++)
        steps = (tt_step_range){TT_MIN(steps.min, it->step), TT_MAX(steps.max, it->step)};
    return steps;
}
