/* One pass over a stream of events, giving each its context: step, nesting, identity, launch and phase. */
#ifndef TT_MODEL_MODEL_H
#define TT_MODEL_MODEL_H

#include "model/context.h"
#include "model/steps.h"

typedef struct tt_model tt_model;

typedef struct {
    size_t processes; /* Whose events are mixed in the stream. */
    /* Device work with no launch was launched before the trace began, in no step that is known. With this it gets the
     * step in which it ran. */
    bool orphans_by_time;
    bool ignores_spans; /* For a pass without ends: a span's context has only its step and its kind. */
    bool has_phases, has_causes;
} tt_model_opts;

/* Takes the stream, and closes it on failure too. */
tt_status tt_model_open(tt_trace *trace, tt_stream *stream, tt_step_table *steps, tt_model_opts opts, tt_model **out,
                        tt_error *err);
/* The batch is the caller's to change until the next call. Its count is 0 at the end. */
tt_status tt_model_next(tt_model *model, tt_batch *batch, tt_error *err);
/* So far: spans that are open, and ends that had no beginning. */
void tt_model_loose_ends(const tt_model *model, uint64_t *unfinished, uint64_t *stray);
void tt_model_close(tt_model *model); /* Accepts NULL. */

#endif
