/* One pass over a stream of events, giving each its context: step, nesting, identity and launch. */
#ifndef TT_MODEL_MODEL_H
#define TT_MODEL_MODEL_H

#include "model/context.h"
#include "model/steps.h"

typedef struct tt_model tt_model;

/* Takes the stream, in which the events of `processes` may be mixed, and closes it on failure too. Device work with no
 * launch was launched before the trace began, in no step that is known; with `orphans_by_time` it gets the step in
 * which it ran. */
tt_status tt_model_open(tt_trace *trace, tt_stream *stream, size_t processes, tt_step_table *steps,
                        bool orphans_by_time, tt_model **out, tt_error *err);
/* The batch is the caller's to change until the next call. Its count is 0 at the end. */
tt_status tt_model_next(tt_model *model, tt_batch *batch, tt_error *err);
/* So far: spans that are open, and ends that had no beginning. */
void tt_model_loose_ends(const tt_model *model, uint64_t *unfinished, uint64_t *stray);
/* For a pass without ends: a span's context then has only its step and its kind. */
void tt_model_ignore_spans(tt_model *model);
void tt_model_close(tt_model *model); /* Accepts NULL. */

#endif
