/* Turns a block's events into its columns. */
#ifndef TT_FORMAT_ENCODE_H
#define TT_FORMAT_ENCODE_H

#include "base/map.h"
#include "format/block.h"
#include "format/clock.h"
#include "format/columns.h"

/* An event at its stored place: the block holds one track's events after another's. */
typedef struct {
    uint64_t form;  /* Site, phase, flags and kind: what a copy repeats. An end has the site of its span. */
    uint32_t index; /* The event's index in the caller's array. */
    uint32_t tie;   /* With time and run, restores the caller's order. */
} tt_placed;

typedef struct {
    uint32_t track, count, next;
    uint64_t grain;
} tt_track_run;

/* Scratch space, kept from block to block. Zero-initialised means empty. */
typedef struct {
    tt_buf columns[TT_COLUMNS];
    TT_VEC(tt_placed) placed;
    TT_VEC(tt_track_run) runs;
    TT_VEC(uint32_t) run_of_track; /* Each track's index in `runs`, plus one. */
    TT_VEC(uint32_t) models;
    TT_VEC(uint32_t) stack;
    TT_VEC(uint32_t) recent;
    TT_VEC(uint8_t) far; /* By the caller's index: a span's edge whose other edge is not paired in this block. */
    TT_VEC(tt_gap_estimate) estimates;
    TT_VEC(uint32_t) links;
    TT_VEC(uint64_t) strides;
} tt_encoder;

/* Appends the payload for 1 to TT_MAX_BLOCK_EVENTS events in order of time, and adds its unpacked size to `raw_size`.
 * False when memory runs out. */
bool tt_encode_events(tt_encoder *encoder, const tt_event *events, size_t count, tt_clock clock,
                      const tt_compressor *compressor, tt_buf *payload, uint32_t *raw_size);
void tt_encoder_free(tt_encoder *encoder);

/* How these two choose is the encoder's own affair, not the format's. */

/* Gives each placed event a model, or TT_NONE. False when memory runs out. */
bool tt_choose_models(tt_encoder *encoder, const tt_event *events);
/* A run's grain, or 0. Its events must span less than 2^46 units. */
uint64_t tt_find_grain(const tt_event *events, const tt_placed *run, size_t count, uint64_t unit);

#endif
