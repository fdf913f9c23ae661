/* A step's outermost ops, the time between them and its device work, as bars that have a cause. */
#ifndef TT_PLOT_LANES_H
#define TT_PLOT_LANES_H

#include "views/plot/figure.h"

typedef enum { TT_LANE_ALL, TT_LANE_MODULE, TT_LANE_TYPE, TT_LANE_GAPS } tt_lane_kind;

typedef struct {
    tt_lane_kind kind;
    bool on_device;
    uint32_t name;     /* Among the `texts`: a module's path, or the type of ops or kernels that have no module. */
    uint32_t last_bar; /* Plus one. */
    uint32_t row;      /* For whoever draws it. */
    int64_t first, time;
} tt_bar_lane;

/* One or more neighbours of one cause. */
typedef struct {
    int64_t start, end;
    int64_t busy, longest; /* The time of them all, and of the one that names it. */
    uint64_t count;
    uint32_t lane, name;
    uint8_t cause;
} tt_bar;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_bar_lane) lanes;
    TT_VEC(tt_bar) bars;
    tt_interner texts;
    uint64_t ops, kernels;
} tt_lanes;

/* The number of bars is bounded: those too short to be seen apart are joined. */
tt_status tt_gather_lanes(tt_figure *figure, const tt_select *select, tt_lanes *out, tt_error *err);
void tt_lanes_free(tt_lanes *lanes);

/* Joins `next` to `bar` if they have one cause and together span at most `grain`. */
bool tt_join_bars(tt_bar *bar, const tt_bar *next, double grain);

#endif
