/* A lasting rise in a series of figures, one for each step: a shift at one place, or a drift all along. */
#ifndef TT_TIME_SHIFTS_H
#define TT_TIME_SHIFTS_H

#include "model/query.h"

typedef struct {
    size_t first, end;
} tt_places;

typedef struct {
    bool is_found, is_drift;
    tt_places before, after; /* A drift's are its first and its last third. A shift is where `after` begins. */
    double rise;             /* From the one's usual figure to the other's. */
    double clarity;          /* How much of the series' variance it explains. */
} tt_shift;

/* The least rise that is worth telling, as a part of the step. */
#define TT_LEAST_SHIFT 0.07

typedef TT_VEC(uint32_t) tt_step_indexes;

/* Lists the selected steps of the first session that has any, in order, of the family of kinds that takes most time.
 * Decoding is left out, since its steps grow with their sequence. False when memory runs out. */
bool tt_list_comparable_steps(const tt_query *query, tt_step_indexes *out);
/* `scratch` has room for `count`. */
tt_shift tt_find_shift(const double *values, size_t count, double *scratch);
/* A mean on which a few stalls have no effect. */
double tt_usual_in(const double *values, tt_places places, double *scratch);

#endif
