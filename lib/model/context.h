/* What the model works out about each event, once for every analysis. */
#ifndef TT_MODEL_CONTEXT_H
#define TT_MODEL_CONTEXT_H

#include "model/identity.h"

enum {
    TT_CAUSE_TURNS = 1,     /* This edge changes what its thread is doing. */
    TT_CAUSE_MAY_SAVE = 2,  /* A state_dict has been taken, and only a write will tell whether that was to save it. */
    TT_CAUSE_HAS_SAVED = 4, /* This is that write. */
};

/* The model also completes the event itself: it gets its step, and an end gets its span's site. */
typedef struct {
    uint32_t step; /* An index into the step table, which also gives the session. */
    uint8_t
        kind; /* The event's, but for an end its span's. 0 for one to pass over, such as an end with no beginning. */
    /* The rest is set for spans' edges only, but for `outer`, which a tensor has too. */
    bool in_op;     /* Device work: an op launched it. */
    bool restated;  /* The span's beginning was not read, so `begin` is only that of a checkpoint. */
    uint32_t slot;  /* A small number that no other open span has, for arrays beside the model's. */
    uint32_t outer; /* The slot of the innermost op around it on its thread, or TT_NONE. */
    tt_identity identity;
    /* These three are set if the pass asks for phases; for tensors and frees, only the last. */
    uint8_t phase;          /* A tt_training_phase. */
    bool phase_is_by_order; /* Nothing but the order of the ops shows it. */
    bool in_phase_range;    /* It is inside a range of the optimizer's or the loader's own. */
    /* These are set if the pass asks for causes. Each is a tt_cause, or 0. */
    uint8_t cause;         /* Inside the op, range, module or call that begins. */
    uint8_t cause_around;  /* Of what encloses it on its thread. */
    uint8_t cause_lasting; /* Of its session's time outside everything: TT_CAUSE_EVAL or TT_CAUSE_CHECKPOINT. */
    uint8_t cause_flags;
    int64_t begin;
    uint64_t launch;     /* Calls are numbered from 1. Device work has the number of its launch, or 0. */
    int64_t launch_time; /* With a launch. */
} tt_context;

typedef struct {
    tt_event *events;
    tt_context *contexts;
    size_t count;
} tt_batch;

#endif
