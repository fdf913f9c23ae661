/* What shows a block to be for communication, for a KV cache, or for gathered weights: the range or the op that it is
 * made in, and the ops that it is given to. */
#ifndef TT_MEMORY_USES_H
#define TT_MEMORY_USES_H

#include "analysis/memory/flow.h"

typedef enum {
    TT_USE_UNKNOWN,
    TT_USE_NONE,
    TT_USE_BLANK,          /* An op that allocates, and computes nothing. */
    TT_USE_COLLECTIVE,     /* An op that asks for one. */
    TT_USE_REDUCE_SCATTER, /* The same, whose first tensor is a result that the program keeps. */
    TT_USE_BACKEND_WORK,   /* A range in which a backend carries one out. */
    TT_USE_GATHER_RANGE,   /* FSDP2 gathers shards into a buffer. */
    TT_USE_UNSHARD_RANGE,  /* FSDP2 makes whole weights from that. */
    TT_USE_ATTENTION,
    TT_USE_APPEND,  /* An op that makes a longer cache from a shorter. */
    TT_USE_REORDER, /* An op that makes one for other beams. */
    TT_USE_STORE,   /* An op that writes into a cache of a fixed size. */
} tt_use;

/* An open span. */
typedef struct {
    uint32_t slot; /* Plus one; 0 if there is none. */
    uint8_t use;
} tt_use_span;

typedef struct {
    tt_use_span aten;       /* The outermost aten op. */
    tt_use_span collective; /* Inside any other op. */
    tt_use_span range;
    tt_use_span model;          /* The outermost module. */
    uint64_t born_before_model; /* The last block born as its latest call began. */
    uint64_t cache_op;          /* The serial of the latest op that lengthened a cache. */
    bool asks_for_collectives;
} tt_use_thread;

typedef struct {
    const tt_trace *trace;
    uint8_t *of_site;
    bool *attends;          /* By a module's site: it runs attention itself. */
    tt_use_thread *threads; /* By track. */
} tt_uses;

/* False when memory runs out. Call tt_uses_free either way. */
bool tt_uses_init(tt_uses *uses, const tt_trace *trace);
/* Takes each span's edges, after the flow. `born` is the last block born. */
void tt_uses_see(tt_uses *uses, const tt_flow *flow, const tt_event *event, uint64_t born);
tt_use tt_use_of_name(tt_str name);
tt_use tt_use_of(tt_uses *uses, uint32_t site);
void tt_uses_free(tt_uses *uses);

#endif
