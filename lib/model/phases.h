/* The phase of training that each event is in: as it was recorded; or else that of the op, range or module around it;
 * or else, in a profiler's trace, what the order of the ops shows. */
#ifndef TT_MODEL_PHASES_H
#define TT_MODEL_PHASES_H

#include "model/context.h"
#include "model/steps.h"

typedef struct tt_phases tt_phases;

/* NULL when memory runs out. */
tt_phases *tt_phases_new(const tt_trace *trace, const tt_step_table *steps);
/* Takes every batch of a pass, and fills in its contexts. False when memory runs out. */
bool tt_phases_see(tt_phases *phases, tt_batch batch);
void tt_phases_free(tt_phases *phases); /* Accepts NULL. */

#endif
