/* A caller's selection, checked and parsed. */
#ifndef TT_MODEL_SELECT_H
#define TT_MODEL_SELECT_H

#include "core/trace.h"

typedef enum { TT_STEPS_DEFAULT, TT_STEPS_ALL, TT_STEPS_STEADY, TT_STEPS_SALUS, TT_STEPS_LIST } tt_step_rule;

typedef struct {
    tt_select given;
    tt_step_rule rule;
    TT_VEC(tt_step_span) list;
    int64_t from, to; /* Both inclusive. */
} tt_selection;

/* Offsets count from `first_time`. Free `list` whatever the outcome. */
tt_status tt_selection_parse(tt_selection *selection, const tt_select *given, int64_t first_time, tt_error *err);

enum {
    TT_FILTER_OP = 1,
    TT_FILTER_KERNEL = 2,
    TT_FILTER_DROP = 4,
    TT_FILTER_DEVICE = 8,
    TT_OP_FILTERS = TT_FILTER_OP | TT_FILTER_KERNEL | TT_FILTER_DROP,
    TT_ALL_FILTERS = TT_OP_FILTERS | TT_FILTER_DEVICE,
};

/* Whether any of those is given. */
static inline bool tt_has_filters(const tt_select *select, unsigned which)
{
    return (which & TT_FILTER_OP && select->op.count) || (which & TT_FILTER_KERNEL && select->kernel.count) ||
           (which & TT_FILTER_DROP && select->drop.count) || (which & TT_FILTER_DEVICE && select->device.count);
}

/* `text` must have a NUL after it. */
bool tt_glob_matches(const char *glob, tt_str text);
bool tt_globs_match(tt_globs globs, tt_str text);
/* A device also matches by its last parts in any case, so that "gpu:0" finds "/job:a/task:0/device:GPU:0". */
bool tt_device_matches(tt_globs globs, tt_str device);

#endif
