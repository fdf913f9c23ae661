/* One recorded step: its outermost ops, the storages that they touched, and when each of those came and went. */
#ifndef TT_SCHEDULE_STEP_H
#define TT_SCHEDULE_STEP_H

#include "analysis/memory/owners.h"
#include "analysis/schedule/dataflow.h"

typedef struct {
    uint32_t site, module; /* Sites. */
    tt_identity identity;
    uint32_t effects; /* The flags of all the ops in it. */
    int64_t end;
} tt_step_node;

/* One life of a storage: an address that is used again is another. */
typedef struct {
    int64_t size; /* 0 if no allocation of it is known. */
    uint32_t device;
    bool is_own;       /* Allocated during the step. The flags after it apply only then. */
    bool is_scratch;   /* Freed by the node that allocated it. */
    bool is_kept;      /* It outlasts the step, and may be needed after it. */
    bool is_in_flight; /* A collective has had it, and goes on using it unseen. */
    bool is_freed, is_used_later;
    uint8_t phase;
    tt_owner_key owner;
    uint32_t born_in;     /* A node, or TT_NONE. */
    uint32_t first, last; /* The nodes that touch it; TT_NONE if none does. */
    uint32_t gone_by; /* How many nodes had begun when it was freed; one more than all, if that was after the step. */
    int64_t freed_at;
} tt_storage_life;

typedef enum {
    TT_TOUCH_READ,
    TT_TOUCH_RESULT,   /* Returned by an op, or allocated. */
    TT_TOUCH_VIEW,     /* Returned as a new tensor, by an op that no other operator called. */
    TT_TOUCH_SIDE,     /* Written on the side. */
    TT_TOUCH_IN_PLACE, /* Written, in the place of an output. */
} tt_touch_kind;

typedef struct {
    uint32_t node, storage;
    uint32_t shape; /* The site of a result, or 0. */
    uint8_t kind;
    uint64_t tensor;
} tt_touch;

/* An allocation or a free of one of the step's own storages. */
typedef struct {
    uint32_t storage, nodes_begun;
    bool is_free;
} tt_turnover;

/* Zero-initialised means empty. */
typedef struct {
    tt_replay replay;
    tt_owners owners;
    TT_VEC(tt_step_node) nodes;
    TT_VEC(tt_storage_life) storages;
    TT_VEC(tt_touch) touches;
    TT_VEC(tt_turnover) turnover;
} tt_recorded_step;

/* Of the first selected step that has ops. `query` is open, and has its steps chosen. Devices go into `devices`. */
tt_status tt_record_step(tt_recorded_step *step, tt_query *query, tt_interner *devices, tt_error *err);
/* False when memory runs out. */
bool tt_step_dataflow(const tt_recorded_step *step, const tt_trace *trace, tt_dataflow *graph);
void tt_recorded_step_free(tt_recorded_step *step);

/* The highest level of the step's own storages, and what of it the graph's rules do not count. */
typedef struct {
    int64_t peak;
    int64_t held, outside; /* Bytes past their last use; and bytes before their first use, or with none. */
    uint32_t node;         /* The latest that had begun, or TT_NONE. */
    size_t moment;         /* How much of the turnover had happened. */
} tt_measured;

tt_measured tt_measure_step(const tt_recorded_step *step, const bool *counted);

/* One line's or one module's storages that were freed later than they could have been. */
typedef struct {
    uint32_t who; /* A place or a text, of the owners. */
    uint32_t device;
    uint8_t phase;
    uint32_t largest; /* A storage. */
    int64_t bytes, at_peak, blocks, longest_ns;
} tt_held_row;

typedef TT_VEC(tt_held_row) tt_held_rows;

/* Largest first. False when memory runs out. */
bool tt_find_held(const tt_recorded_step *step, const bool *counted, bool by_module, tt_held_rows *rows);

#endif
