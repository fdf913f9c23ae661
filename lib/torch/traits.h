/* What follows from a site alone, worked out the first time that it is met. */
#ifndef TT_TORCH_TRAITS_H
#define TT_TORCH_TRAITS_H

#include "format/names.h"

enum { TT_IMPL_C = 1, TT_IMPL_PYTHON = 2, TT_IMPL_COMPILED = 4, TT_IMPL_GPU = 8 };

typedef enum { TT_IN_NO_PHASE, TT_IN_DATA, TT_IN_FORWARD, TT_IN_BACKWARD, TT_IN_OPTIMIZER } tt_training_phase;
extern const char *const tt_phase_names[];

typedef struct {
    double flops, bytes;
    uint64_t shapes; /* A hash of its inputs' types and shapes. */
    uint8_t impl;
    uint8_t phase;    /* As recorded, */
    uint8_t begins;   /* or the one that this op or scope is the outside of. */
    bool is_region;   /* Compiled code or a loop, with ops of its own inside. */
    bool moves_data;  /* It is no view, and no mere wrapper of the autograd engine's. */
    bool is_captured; /* A graph's work that knows where it came from. The rest is then its op's. */
    bool begins_op;   /* It is that op's first. */
    bool is_known;
} tt_traits;

tt_training_phase tt_recorded_phase(const tt_names *names, uint32_t site);
tt_training_phase tt_phase_begun_by(tt_str name);
/* An op of phases lasts from when it runs until it is done; the wait before that is in `pivot --durations`. TT_NONE
 * where there is no such phase. */
void tt_running_phases(const tt_names *names, uint32_t *first, uint32_t *last);
tt_traits tt_traits_of(const tt_names *names, uint32_t id, unsigned kind);

#endif
