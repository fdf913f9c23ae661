/* What each thread is doing as it allocates: its outermost op, its module, its phase and its place in the autograd
 * graph. */
#ifndef TT_MEMORY_FLOW_H
#define TT_MEMORY_FLOW_H

#include "model/analysis.h"
#include "model/origin.h"

typedef struct {
    uint32_t slot, site;
} tt_flow_span;

/* The caller's, for an op and its autograd nodes. */
typedef struct {
    uint32_t place, library;
} tt_flow_tag;

typedef struct {
    uint32_t op;                 /* The site of the outermost op, or 0. */
    uint32_t slot;               /* Of the outermost op. */
    uint8_t phase;               /* Of the outermost op. */
    uint64_t serial;             /* Numbers outermost ops from 1; 0 outside any. */
    tt_flow_tag tag;             /* The op's nodes get it when it ends. */
    uint64_t node;               /* The latest autograd node that a forward op showed. */
    TT_VEC(uint64_t) nodes;      /* The autograd nodes of the outermost op. */
    TT_VEC(tt_flow_span) frames; /* torch.profiler's open frames of the user's code. */
} tt_flow_thread;

typedef struct {
    uint64_t number, op; /* Its own, and the serial of the last op that showed it. */
    tt_flow_tag tag;
    uint32_t track;
    bool was_made; /* A later op showed another number, so this one's op did add to a graph. */
    bool ran_backward;
} tt_node;

typedef struct {
    uint32_t turn;  /* Counts changes of phase, and steps. */
    uint32_t steps; /* That have begun. */
    uint8_t phase;
    bool has_backward, is_in_step;
} tt_flow_process;

typedef struct {
    const tt_trace *trace;
    tt_origins *origins;
    tt_flow_thread *threads; /* By track. */
    tt_flow_process *processes;
    TT_VEC(tt_node) nodes;
    uint64_t ops;
    tt_origin origin;          /* Of the event in hand. */
    const tt_context *context; /* Of the event in hand. */
} tt_flow;

/* These are false when memory runs out. Call tt_flow_free whatever tt_flow_init gave. */
bool tt_flow_init(tt_flow *flow, const tt_trace *trace);
/* Takes every event of a pass that has phases. */
bool tt_flow_see(tt_flow *flow, const tt_event *event, const tt_context *context);
/* The phase of the allocation in hand. */
tt_training_phase tt_flow_phase(tt_flow *flow, uint32_t track, uint32_t site);
/* NULL if it is none, or long forgotten. */
tt_node *tt_flow_node(const tt_flow *flow, uint64_t number);
void tt_flow_free(tt_flow *flow);

static inline tt_flow_process *tt_flow_process_of(const tt_flow *flow, uint32_t track)
{
    return &flow->processes[flow->trace->names.tracks.at[track].process];
}

/* In a backward op: the node that its forward op made, if that is known. */
static inline const tt_node *tt_flow_forward(const tt_flow *flow)
{
    return flow->origin.forward ? tt_flow_node(flow, flow->origin.node) : NULL;
}

#endif
