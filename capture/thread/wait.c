#include "thread/wait.h"

#include "base/vec.h"
#include "ring/ticks.h"
#include "thread/failure.h"

static _Atomic tt_when_full chosen;

void tt_set_full_policy(tt_when_full when_full)
{
    chosen = when_full;
}

tt_when_full tt_full_policy(void)
{
    return chosen;
}

bool tt_wait_goes_on(tt_wait *wait, tt_heartbeat *heartbeat)
{
    if (chosen == TT_FULL_WAIT)
        return true;
    if (tt_is_stalled(heartbeat))
        return false;
    uint64_t beats = heartbeat->beats;
    int64_t now = tt_monotonic_ns();
    /* A job that is suspended as a whole has not been waiting meanwhile. */
    if (wait->asked_at && beats == wait->beats)
        wait->waited_ns += TT_MIN(now - wait->asked_at, 4 * TT_WAIT_SLICE_NS);
    else
        wait->waited_ns = 0;
    wait->beats = beats;
    wait->asked_at = now;
    bool is_first = chosen == TT_FULL_DEFAULT && !heartbeat->has_stalled, is_long = is_first || wait->is_for_disk;
    if (wait->waited_ns + TT_WAIT_SLICE_NS <= (is_long ? TT_FIRST_WAIT_NS : TT_LATER_WAIT_NS))
        return true;
    heartbeat->given_up_at = beats + 1;
    if (is_first && !atomic_exchange(&heartbeat->has_stalled, true))
        tt_failure_say("nothing has taken the program's events for 5 seconds",
                       "; it goes on, and until something does they are dropped and counted");
    return false;
}
