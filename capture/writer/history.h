/* A process's recent past: its steps, its pauses and its clock. Spans that are reported late are placed by it. */
#ifndef TT_WRITER_HISTORY_H
#define TT_WRITER_HISTORY_H

#include "format/state.h"

/* Some seconds' worth at the highest rates. Anything older is taken to be as the oldest entry says. */
enum { TT_HISTORY_MOMENTS = 1 << 14, TT_HISTORY_LINES = 1 << 10 };

/* How things stand from `tick` on. */
typedef struct {
    int64_t tick;
    tt_step_range steps; /* At least those that are open. */
    bool paused, unwanted;
} tt_moment;

/* Zero-initialised means empty. */
typedef struct {
    uint64_t moment_count, line_count;
    tt_moment moments[TT_HISTORY_MOMENTS];
    tt_clock lines[TT_HISTORY_LINES];
} tt_history;

/* Each in order of ticks. There must be one of each before any question. */
void tt_history_add(tt_history *history, tt_moment moment);
void tt_history_add_line(tt_history *history, tt_clock line);

const tt_moment *tt_history_at(const tt_history *history, int64_t tick);
/* Whether anything from `*tick` to `until` is wanted, or is not. If so, moves `*tick` to the first of it. */
bool tt_history_find(const tt_history *history, bool wanted, int64_t *tick, int64_t until);
/* The steps that were open between two ticks. */
tt_step_range tt_history_steps(const tt_history *history, int64_t from, int64_t to);
/* The time that an event with this tick was given. */
int64_t tt_history_ns(const tt_history *history, int64_t tick);

#endif
