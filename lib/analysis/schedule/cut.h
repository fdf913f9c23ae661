/* The least memory that can be live while a given node runs. That is a closure of least weight, and so a minimum cut.
 */
#ifndef TT_SCHEDULE_CUT_H
#define TT_SCHEDULE_CUT_H

#include "analysis/schedule/effort.h"
#include "analysis/schedule/problem.h"

typedef enum { TT_EITHER, TT_BEFORE, TT_AFTER } tt_cut_side;

typedef struct tt_cutter tt_cutter;

/* NULL when memory runs out. */
tt_cutter *tt_cutter_new(const tt_problem *problem);
/* `sides` has a tt_cut_side for each node, and some valid order must agree with them. Each TT_EITHER is settled, and
 * `node` itself becomes TT_AFTER. Gives -1 if the search is over; it may overdraw the stage's effort. */
int64_t tt_cut_at(tt_cutter *cutter, uint32_t node, uint8_t *sides, tt_effort *effort);
void tt_cutter_free(tt_cutter *cutter); /* Accepts NULL. */

#endif
