/* Memory over time, in layers, thinned as it comes to the moments that a picture can show. */
#ifndef TT_PLOT_LEVELS_H
#define TT_PLOT_LEVELS_H

#include "analysis/memory/owners.h"
#include "views/plot/figure.h"

/* By kind, the last layer is for blocks whose kind is settled only at the end. By session it is not used. */
enum { TT_LAYERS = TT_MEMORY_KINDS + 1, TT_NAMED_SESSIONS = 7 };

typedef struct {
    int64_t time, allocated, reserved; /* The last is 0 if it is not known. */
    uint64_t born;                     /* Blocks so far. */
    int64_t change[TT_LAYERS];         /* Since the moment before. */
    int64_t from, until;               /* It stands for the moments in this time, none of which was higher. */
    bool is_pause;                     /* The selection leaves out what follows. */
} tt_moment;

/* A device; by kind, a device of one session. */
typedef struct {
    TT_VEC(tt_moment) moments;
    tt_moment next;
    uint64_t count; /* Before thinning. */
    int64_t peak;
    uint32_t device, sess; /* Among the `names`. */
    uint32_t track;        /* Of a block in the last layer. */
} tt_level_series;

typedef struct {
    int64_t time, step;
} tt_step_mark;

typedef struct {
    TT_VEC(tt_level_series) series;
    tt_interner names;
    uint32_t sessions[TT_NAMED_SESSIONS + 1]; /* The layers' names; any more sessions share the last. */
    size_t session_count;
    TT_VEC(tt_step_mark) marks; /* The starts of every `stride`th step of one session. */
    uint64_t stride;
    uint32_t marked; /* That session, among the `names`. */
} tt_levels;

/* `levels` is zeroed. Call tt_levels_free whatever the outcome. */
tt_status tt_levels_gather(tt_levels *levels, tt_figure *figure, tt_error *err);
void tt_levels_free(tt_levels *levels);

#endif
