/* The order of an event CSV's phases, which nothing declares: it is the order that its ops go through them. */
#ifndef TT_READ_CSV_PHASES_H
#define TT_READ_CSV_PHASES_H

#include "core/trace.h"

typedef struct {
    int64_t step;
    uint64_t seen; /* A bit for each phase of this run of the op, modulo 64. */
    uint16_t last;
} tt_op_progress;

/* Zero-initialised means empty. */
typedef struct {
    tt_map op_index; /* By site and session. */
    TT_VEC(tt_op_progress) ops;
    tt_map follows;       /* How often one phase came straight after another. */
    uint64_t repeats;     /* Times that an op began again with no step to tell its runs apart. */
    uint64_t late_starts; /* Runs of an op that lack the first column, where nothing else says when ops run. */
} tt_phase_order;

/* Takes the phase events in order of time. False when memory runs out. */
bool tt_phase_order_see(tt_phase_order *order, const tt_event *event, uint32_t sess);
/* Declares the phases called `names` as columns, and fills in their `ids`. Where they are Salus's or TensorFlow's, they
 * get those columns, and the `profile` those rules. */
tt_status tt_phase_order_declare(tt_phase_order *order, tt_names *dictionary, const uint32_t *names, size_t count,
                                 uint16_t *ids, tt_source_traits *traits, tt_error *err);
void tt_phase_order_free(tt_phase_order *order);

#endif
