/* Learns which optimizers step in every iteration, so that the last of them can end it. Not thread-safe. */
#ifndef TT_PYTHON_OPTIMIZERS_H
#define TT_PYTHON_OPTIMIZERS_H

#include "format/map.h"

typedef struct {
    uint64_t id, weights;
    unsigned history; /* A bit for each past iteration that it stepped in, the latest lowest. */
    bool stepped;
    bool tried; /* It has been there for a whole iteration. */
} tt_optimizer;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_optimizer) all;
    tt_map by_id;
    bool repeated; /* One has stepped twice in this iteration. */
} tt_optimizers;

/* One that there is no memory for is merely not waited for. */
void tt_optimizers_add(tt_optimizers *optimizers, uint64_t id, uint64_t weights);
void tt_optimizers_remove(tt_optimizers *optimizers, uint64_t id);
void tt_optimizers_stepped(tt_optimizers *optimizers, uint64_t id, bool is_outermost);

size_t tt_optimizers_expected(const tt_optimizers *optimizers);
/* Whether all that are expected have stepped, or there is no sense in waiting. */
bool tt_optimizers_are_done(const tt_optimizers *optimizers);
/* With `excused`, one that has not stepped is expected no less. */
void tt_optimizers_end_step(tt_optimizers *optimizers, bool excused);
/* Expects them all again. */
void tt_optimizers_restart(tt_optimizers *optimizers);

#endif
