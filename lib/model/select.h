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

/* `text` must have a NUL after it. */
bool tt_glob_matches(const char *glob, tt_str text);
bool tt_globs_match(tt_globs globs, tt_str text);
/* A device also matches by its last parts in any case, so that "gpu:0" finds "/job:a/task:0/device:GPU:0". */
bool tt_device_matches(tt_globs globs, tt_str device);

#endif
