/* A first pass that measures every step, for the rules that choose steps from the data. */
#ifndef TT_MODEL_SURVEY_H
#define TT_MODEL_SURVEY_H

#include "model/pass.h"

/* The steps of one number, over all sessions. */
typedef struct {
    int64_t number;
    uint32_t ops, kernels;
} tt_step_group;

/* What a survey finds besides the steps themselves. Zero-initialised means empty; free `groups.at`. */
typedef struct {
    TT_VEC(tt_step_group) groups;
    uint64_t restarts; /* Iterations that used a step's number again. */
    int64_t first_restarted;
    int64_t last_time;
} tt_survey;

/* Fills in the query's steps by a pass, which `rider` shares unless it is NULL. */
tt_status tt_survey_run(tt_query *query, bool is_rough, const tt_observer *rider, tt_survey *out, tt_error *err);

/* These two take what the trace has kept from an earlier query, or else make it and leave it with the trace. */
tt_status tt_take_survey(tt_query *query, const tt_observer *rider, tt_survey *out, tt_error *err);
tt_status tt_take_cuts(tt_query *query, tt_error *err);

#endif
