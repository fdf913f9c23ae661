/* Which steps are recorded. Outside them the capture state has TT_STATE_UNWANTED, so that events cost nothing. */
#ifndef TT_THREAD_CHOSEN_STEPS_H
#define TT_THREAD_CHOSEN_STEPS_H

#include <tracetool/capture.h>

/* Before a capture. `steps` may be NULL; false if it is no list. */
bool tt_chosen_steps_set(uint64_t warmup, const char *steps);
/* Whether any step is left out. */
bool tt_steps_are_chosen(void);
/* For a forked child, and after a capture: the process has had no step. */
void tt_chosen_steps_restart(void);

/* Before a main iteration's start is recorded, and after its end. */
void tt_chosen_steps_begin(int64_t mark);
void tt_chosen_steps_end(void);
/* As tt_iter_renumber. True if the open step was left out, and is wanted under its new number. */
bool tt_chosen_steps_renumber(int64_t mark, int64_t number, int64_t stride);

static inline bool tt_step_is_chosen(void)
{
    return !(__atomic_load_n(&tt_capture_state, __ATOMIC_RELAXED) & TT_STATE_UNWANTED);
}

#endif
