/* Hits, time and memory for each line of source that ran. A line includes all that it calls, once under recursion. */
#ifndef TT_MEMORY_LINE_PROFILE_H
#define TT_MEMORY_LINE_PROFILE_H

#include "analysis/memory/owners.h"

typedef struct {
    uint32_t session, place;
    int64_t hits, time;
    bool has_run; /* Inside the selection. */
} tt_line;

/* A quantity in a pool, which is followed with all four of its measures. */
typedef struct {
    uint8_t quantity, pool;
} tt_followed;

typedef struct tt_line_walk tt_line_walk;

/* Set the first three, and zero the rest. */
typedef struct {
    tt_query *query;
    TT_VEC(tt_followed) followed;
    bool charge_forward;
    tt_replay replay;
    tt_owners owners;
    TT_VEC(tt_line) lines;
    TT_VEC(int64_t) figures;    /* For each line, the measures of each that is followed. */
    TT_VEC(uint32_t) functions; /* The sites of the functions that ran. */
    tt_line_walk *walk;
} tt_line_profile;

/* Where the trace has no line events, a line gets the blocks that it allocated, and their frees. */
/* False when memory runs out. */
bool tt_line_profile_begin(tt_line_profile *profile, tt_observer *observer);
/* After the observer's pass. */
void tt_line_profile_finish(tt_line_profile *profile);
/* Whether the lines' statistics include it: those chosen by --device, or else the accelerators, or else the host. */
bool tt_lines_follow(const tt_line_profile *profile, const tt_account *account);
void tt_line_profile_free(tt_line_profile *profile);

static inline int64_t *tt_line_figures(const tt_line_profile *profile, size_t line, size_t followed)
{
    return profile->figures.at + (line * profile->followed.len + followed) * TT_MEASURES;
}

#endif
