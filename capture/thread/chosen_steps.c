#include "thread/chosen_steps.h"

#include "base/step_list.h"
#include "ring/ring.h"
#include "thread/control.h"
#include "thread/emit.h"
#include "thread/link.h"

/* The list is atomic, and never freed, since a thread may still be marking a step of the capture before. */
static struct {
    _Atomic int64_t first[TT_MOST_CHOSEN_RANGES], last[TT_MOST_CHOSEN_RANGES];
    _Atomic size_t count;
    _Atomic uint64_t warmup, begun;
    _Atomic int64_t current;
} choice;

bool tt_choice_set(uint64_t warmup, const char *steps)
{
    choice.warmup = warmup;
    choice.count = 0;
    tt_choice_restart();
    for (const char *at = steps; at && *at; at += *at == ',') {
        tt_step_span span;
        if (choice.count == TT_MOST_CHOSEN_RANGES || !tt_take_step_span(&at, &span) || span.first > span.last)
            return false;
        choice.first[choice.count] = span.first;
        choice.last[choice.count++] = span.last;
    }
    return true;
}

bool tt_choice_is_narrow(void)
{
    return choice.warmup || choice.count;
}

void tt_choice_restart(void)
{
    choice.begun = 0;
    __atomic_fetch_and(&tt_capture_state, ~TT_STATE_UNWANTED, __ATOMIC_SEQ_CST);
}

static bool is_listed(int64_t step)
{
    for (size_t i = 0; i < choice.count; i++)
        if (step >= choice.first[i] && step <= choice.last[i])
            return true;
    return !choice.count;
}

static void set_wanted(bool wanted, bool even_if_unchanged)
{
    if (wanted == tt_choice_is_wanted() && !even_if_unchanged)
        return;
    /* The writer hears of it while nothing is being recorded. */
    __atomic_fetch_or(&tt_capture_state, TT_STATE_UNWANTED, __ATOMIC_SEQ_CST);
    tt_emit_switch(TT_RING_GATE, !wanted);
    if (wanted)
        __atomic_fetch_and(&tt_capture_state, ~TT_STATE_UNWANTED, __ATOMIC_SEQ_CST);
}

/* The job's owner has paused it. */
static bool may_rest(void)
{
    return atomic_load_explicit(&tt_link_page()->rests, memory_order_relaxed);
}

void tt_choice_begin_step(int64_t step)
{
    if (!tt_choice_is_narrow()) {
        set_wanted(!may_rest(), false);
        return;
    }
    uint64_t earlier = choice.begun++;
    choice.current = step;
    if (earlier == 0 && tt_control_meet_recorder())
        tt_link_page()->has_steps = true;
    set_wanted(earlier >= choice.warmup && is_listed(step) && !may_rest(), earlier == 0);
}

void tt_choice_end_step(void)
{
    if (choice.count && choice.begun && (choice.current == INT64_MAX || !is_listed(choice.current + 1)))
        set_wanted(false, false);
}
