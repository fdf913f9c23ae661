/* The state of tt_folded_writer: a tree of stacks. */
#ifndef TT_EXPORT_FOLDED_H
#define TT_EXPORT_FOLDED_H

#include "views/export/scene.h"

typedef struct {
    uint32_t outer, name; /* The outer one is TT_NONE for a root. */
    int64_t weight;
    uint16_t depth;
    uint8_t kind; /* Of its latest slice. */
    /* Only in the flame graph: its tt_cause or 0, and whether it is of time between ops. */
    uint8_t cause;
    bool is_gap;
} tt_stack;

typedef struct {
    uint64_t number;
    uint32_t stack;
} tt_stack_launch;

typedef struct {
    bool by_device, is_cut;
    tt_interner names;
    TT_VEC(tt_stack) stacks;
    tt_map stack_at;
    TT_VEC(tt_stack_launch) launches;
} tt_folded;

/* Finds or adds the stack. TT_NONE when memory runs out. */
uint32_t tt_folded_push(tt_folded *folded, uint32_t outer, tt_str text);
void tt_folded_free(tt_folded *folded);

#endif
