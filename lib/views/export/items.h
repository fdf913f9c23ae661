/* What a viewer shows: slices, instants and counter values, gathered into a sorter so that each slice comes before
 * those inside it. */
#ifndef TT_EXPORT_ITEMS_H
#define TT_EXPORT_ITEMS_H

#include "analysis/memory/replay.h"

/* Besides the kinds of event. */
enum { TT_ITEM_ALLOCATED = TT_EV_RESTATED + 1, TT_ITEM_RESERVED };

typedef struct {
    int64_t time, end;
    int64_t value[TT_VALUES]; /* The event's. A level has its bytes first. */
    int64_t step;
    uint64_t launch;
    uint64_t serial; /* Of its beginning. */
    uint32_t site;   /* For a level, its account. */
    uint32_t track;
    uint16_t phase;
    uint8_t kind, has;
    bool is_unfinished;
    bool is_hidden; /* It is only for reading back: an internal op, an op's output, or an executor's phase. */
} tt_item;

static inline bool tt_is_slice(const tt_item *item)
{
    return tt_begins_span(item->kind) || item->kind == TT_EV_ITER_START || item->kind == TT_EV_PHASE;
}

/* Set the first three, and zero the rest. */
typedef struct {
    tt_query *query;
    bool only_slices; /* No instants or counters; and device work comes after its launch, whatever the clocks say. */
    bool with_hidden;
    tt_replay replay;
    tt_sorter *sorter;
    uint64_t count, serial;
    TT_VEC(tt_item) open; /* By slot. A kind of 0 is none. */
    TT_VEC(tt_item) running;
    tt_map running_at;
    TT_VEC(uint32_t) spare;
    TT_VEC(uint64_t) launched; /* A bit for each launch that has work after it. */
    uint32_t first_phase, last_phase;
    TT_VEC(int64_t) levels; /* As last given, two for each account. */
    int64_t *last_times;    /* By source. */
} tt_items;

tt_status tt_items_gather(tt_items *all, tt_error *err);
void tt_items_free(tt_items *all);

#endif
