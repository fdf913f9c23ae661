/* A first pass that measures every step, for the rules that choose steps from the data. */
#ifndef TT_MODEL_SURVEY_H
#define TT_MODEL_SURVEY_H

#include "model/query.h"

/* The steps of one number, over all sessions. */
typedef struct {
    int64_t number;
    uint32_t ops, kernels;
} tt_step_group;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_step_group) groups;
    tt_map by_number;
    tt_map seen;         /* A sparse set of bits: which names each step and group has had. */
    uint32_t *last_step; /* By site, plus one. */
    uint64_t restarts;
    int64_t first_restarted;
    tt_content_reader contents;
    uint32_t *serving; /* By track: the slot of a server's range around its step, plus one. NULL to ignore them. */
    tt_observer also;
    bool is_rough;
} tt_survey;

/* Fills in the query's steps. Call tt_survey_free whatever the outcome. */
tt_status tt_survey_run(tt_survey *survey, tt_query *query, tt_error *err);
void tt_survey_free(tt_survey *survey);

#endif
