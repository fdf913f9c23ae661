/* The maps of `memmap`, as many as a picture can show. One pass chooses them, and a second makes only those. */
#ifndef TT_PLOT_MAPS_H
#define TT_PLOT_MAPS_H

#include "views/plot/figure.h"

typedef struct {
    uint64_t origin, end;
    bool in_use;
} tt_stretch;

typedef TT_VEC(tt_stretch) tt_stretches;

typedef struct {
    int64_t time, step;
    uint64_t place; /* Among all of its allocator's. */
    uint32_t sess;
    bool has_step;
    double used, free, largest_free;
    size_t chunks;          /* Roughly. */
    tt_stretches stretches; /* Neighbours in one state are one. */
} tt_kept_map;

/* One allocator. Each map that is kept is the fullest of `stride` in a row. */
typedef struct {
    uint32_t allocator, sess; /* Among the `names`. The second is TT_NONE if sessions share it. */
    TT_VEC(tt_kept_map) maps;
    tt_kept_map open;
    uint64_t count, stride;
    size_t asked, read; /* How far the second pass has come in `maps`, and how far its rows have. */
    double peak;
} tt_map_series;

typedef struct {
    TT_VEC(tt_map_series) series;
    tt_interner names;
    tt_map series_at;
    bool are_shared;
    size_t chunks; /* In all that are kept. */
    bool failed;   /* Memory ran out. */
} tt_maps;

/* `maps` is zeroed. Call tt_maps_free whatever the outcome. */
tt_status tt_maps_gather(tt_maps *maps, tt_figure *figure, tt_error *err);
void tt_maps_free(tt_maps *maps);

#endif
