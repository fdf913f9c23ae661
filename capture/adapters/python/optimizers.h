/* Learns which optimizers step in every iteration, so that the last of them can end it. Not thread-safe.
 *
 * Until an iteration has shown that, an optimizer is expected if an op has read one of its parameters. */
#ifndef TT_PYTHON_OPTIMIZERS_H
#define TT_PYTHON_OPTIMIZERS_H

#include "base/map.h"

typedef struct {
    uint64_t id;
    uint32_t serial;
    unsigned history; /* A bit for each past iteration that it stepped in, the latest lowest. */
    bool stepped;
    bool tried;  /* The optimizer has existed for a whole iteration. */
    bool in_use; /* It was made under capture, or has shown itself. A notebook has many that are not. */
} tt_optimizer;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_optimizer) all;
    tt_map by_id;
    tt_map unread; /* From the parameters of those not yet tried to their serial, which is 0 if several share one. */
    uint32_t serials;
    uint64_t latest, closer; /* The last to step in this iteration, and in the one before. */
    bool repeated;           /* One has stepped twice in this iteration. */
} tt_optimizers;

/* It may be there already. One that there is no memory for is merely not waited for. */
void tt_optimizers_add(tt_optimizers *optimizers, uint64_t id, bool is_new, const uint64_t *parameters, size_t count);
void tt_optimizers_remove(tt_optimizers *optimizers, uint64_t id);
void tt_optimizers_clear(tt_optimizers *optimizers);

void tt_optimizers_read(tt_optimizers *optimizers, uint64_t tensor);
void tt_optimizers_stepped(tt_optimizers *optimizers, uint64_t id, bool is_outermost);

bool tt_optimizers_in_use(const tt_optimizers *optimizers);
size_t tt_optimizers_expected(const tt_optimizers *optimizers);
/* Whether all that are expected have stepped, or there is no sense in waiting. */
bool tt_optimizers_are_done(const tt_optimizers *optimizers);
/* After an iteration with an update. With `excused`, one that has not stepped is expected no less. */
void tt_optimizers_end_step(tt_optimizers *optimizers, bool excused);

#endif
