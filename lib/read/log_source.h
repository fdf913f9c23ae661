/* One process of a log, as a source. */
#ifndef TT_READ_LOG_SOURCE_H
#define TT_READ_LOG_SOURCE_H

#include "format/columns.h"
#include "read/log_file.h"

typedef struct {
    tt_source base;
    tt_log_file *file;
    TT_VEC(tt_log_block *) blocks;          /* Its own, in the file's order. */
    TT_VEC(uint32_t) sites, tracks, phases; /* From the log's ids to the trace's. */
} tt_log_source;

/* Enters the stream's names in the trace's dictionary, and takes its metadata. */
tt_status tt_log_read_names(tt_log_source *source, tt_error *err);
tt_status tt_log_open_stream(tt_source *source, const tt_wanted_steps *wanted, tt_stream **out, tt_error *err);

/* One thread's space for decoding, and the block that it decoded. Zero-initialised means empty. */
typedef struct {
    tt_event_vec events;    /* Track by track, as stored. */
    TT_VEC(uint32_t) order; /* Indexes into them, in order of time. */
    tt_unpacker unpacker;   /* Its `fault` says whether the block was sound. */
    TT_VEC(uint64_t) forms, strides;
    TT_VEC(tt_lesson) lessons;
    TT_VEC(uint32_t) ties, stack, run_ends;
} tt_decoder;

/* Safe on any thread. */
tt_status tt_decode_block(tt_decoder *decoder, const tt_log_source *source, const tt_log_block *block, tt_error *err);
void tt_decoder_free(tt_decoder *decoder);

#endif
