/* Items laid out in lanes, in each of which slices nest, as viewers demand. A writer is shown them in order of time. */
#ifndef TT_EXPORT_SCENE_H
#define TT_EXPORT_SCENE_H

#include <tracetool/export.h>

#include "util/file.h"
#include "views/export/items.h"

/* A session's host, or one of its devices: what viewers call a process. */
typedef struct {
    uint32_t session, device; /* The device is a string, or 0. */
} tt_lane_group;

typedef struct {
    int64_t end, inner; /* The time of the slices directly inside it. */
    int64_t time;
    uint32_t mark; /* The writer's. */
    uint8_t kind;
} tt_open_slice;

typedef struct {
    uint32_t group, track; /* The track is TT_NONE for a session's steps. */
    uint32_t number;       /* 0 for a track's first lane. */
    uint32_t next;         /* Of its track, or TT_NONE. */
    TT_VEC(tt_open_slice) open;
} tt_lane;

typedef struct tt_scene tt_scene;

/* Any may be NULL. They append to the scene's `out`, and a lack of memory sets its `failed`. */
typedef struct {
    size_t state_size;
    void (*start)(tt_scene *scene);
    void (*group)(tt_scene *scene, uint32_t group); /* Before its first use. */
    void (*lane)(tt_scene *scene, uint32_t lane);
    /* Before it is opened; gives the slice's mark. */
    uint32_t (*begin)(tt_scene *scene, uint32_t lane, const tt_item *slice);
    void (*end)(tt_scene *scene, uint32_t lane, const tt_open_slice *slice);
    void (*instant)(tt_scene *scene, uint32_t lane, const tt_item *item);
    void (*counter)(tt_scene *scene, uint32_t group, const tt_item *item);
    void (*hidden)(tt_scene *scene, const tt_item *item); /* It is in no lane. */
    tt_status (*finish)(tt_scene *scene, tt_error *err);
    void (*release)(void *state);
    void *context;
} tt_scene_writer;

struct tt_scene {
    tt_query query;
    tt_export_opts opts;
    tt_items items;
    uint64_t shown; /* How many of the items have been shown. */
    const tt_scene_writer *writer;
    void *state; /* The writer's, zeroed. */
    TT_VEC(tt_lane_group) groups;
    TT_VEC(tt_lane) lanes;
    tt_map group_at, lane_at, arrows;
    tt_outfile file;
    tt_buf out, text;
    bool failed;
};

extern const tt_scene_writer tt_perfetto_writer, tt_chrome_writer, tt_folded_writer;

/* Shows a writer the selection. With no `path` it must write nothing, and the query's notes are left to it. */
tt_status tt_scene_play(tt_trace *trace, const tt_select *select, tt_export_opts opts, const tt_scene_writer *writer,
                        const char *path, tt_error *err);

/* These give text that is good until the next call of any. */
tt_str tt_group_name(tt_scene *scene, uint32_t index);
tt_str tt_lane_name(tt_scene *scene, uint32_t index);
tt_str tt_item_name(tt_scene *scene, const tt_item *item);
/* torch.profiler's, so that what reads its traces reads ours. */
const char *tt_item_category(const tt_item *item);
/* The name of one of the item's values, or NULL if it is not to be shown. */
const char *tt_item_value_name(const tt_item *item, unsigned slot);
typedef enum { TT_NO_ARROW, TT_ARROW_STARTS, TT_ARROW_ENDS } tt_arrow;
/* An arrow goes from a call to the first work that it launched. Ask once for each slice. */
tt_arrow tt_arrow_of(tt_scene *scene, const tt_item *slice);
/* Writes `out` if it is worth it. */
tt_status tt_scene_drain(tt_scene *scene, tt_error *err);

#endif
