/* Where an op came from: its module, its phase and, in the backward pass, its forward op. Only the tables that show
 * these follow the events for them. */
#ifndef TT_MODEL_ORIGIN_H
#define TT_MODEL_ORIGIN_H

#include "core/attribute.h"
#include "core/table.h"
#include "model/context.h"
#include "torch/names.h"
#include "torch/site.h"

/* Sites, or 0 for none. */
typedef struct {
    uint32_t op;     /* The op that it is, or the innermost one around it. */
    uint32_t module; /* In the backward pass, that of the forward op. */
    uint32_t forward;
    uint32_t micro; /* Its micro-batch, plus one. Only `pivot` sets it. */
    tt_identity identity, forward_identity;
    uint64_t node; /* Numbers its place in the autograd graph from 1, the same in both passes; or 0. */
} tt_origin;

/* How many nodes are remembered: far more than any graph has. */
static inline size_t tt_node_window(const tt_trace *trace)
{
    return TT_MIN(trace->sources.len, 16) << 18;
}

typedef struct tt_origins tt_origins;

/* NULL when memory runs out. */
tt_origins *tt_origins_new(const tt_trace *trace);
/* Takes every event of a pass, in order. False when memory runs out. */
bool tt_origins_see(tt_origins *origins, const tt_event *event, const tt_context *context, tt_origin *out);
/* The site of the innermost module that is open on a thread, or 0. */
uint32_t tt_origins_open_module(const tt_origins *origins, uint32_t track);
void tt_origins_free(tt_origins *origins);

/* Three cells: module, phase and forward. */
void tt_put_origin(tt_table *table, const tt_trace *trace, const tt_origin *origin);

#endif
