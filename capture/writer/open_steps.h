/* The iterations that a process has open: in each session a main one, and an auxiliary one inside it. */
#ifndef TT_WRITER_OPEN_STEPS_H
#define TT_WRITER_OPEN_STEPS_H

#include "format/state.h"

typedef struct {
    int64_t step;
    uint32_t session;
    bool auxiliary;
} tt_open_step;

typedef TT_VEC(tt_open_step) tt_open_steps;

/* `mark` is an iteration's end, or a start with a step. False when memory runs out. */
bool tt_open_steps_see(tt_open_steps *open, const tt_event *mark, uint32_t session);
/* False if no main iteration with that number is open. */
bool tt_open_steps_cancel(tt_open_steps *open, int64_t step);
bool tt_open_steps_have_main(const tt_open_steps *open);
tt_step_range tt_open_steps_range(const tt_open_steps *open);

#endif
