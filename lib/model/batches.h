/* The size of each step's batch, from the input of the first op with weights in each of its forward passes. */
#ifndef TT_MODEL_BATCHES_H
#define TT_MODEL_BATCHES_H

#include "model/context.h"
#include "model/steps.h"

/* One for each session. Zero-initialised means before any step. */
typedef struct {
    uint32_t step;
    uint8_t first_op;     /* How the step's first pass took its batch; 0 before that. */
    bool is_counted;      /* The batch of this pass. */
    bool is_updated;      /* An optimizer has stepped, so a later pass is of the same batch, or an evaluation. */
    double first_weights; /* Their elements, by which the op is known again. */
} tt_batch_reader;

/* For the edges of ops and ranges in a step. False when memory runs out. */
bool tt_see_batch(tt_batch_reader *reader, const tt_trace *trace, tt_step_table *steps, const tt_event *event,
                  const tt_context *context);

#endif
