/* Parses a text input on every core: threads take turns to read a chunk, parse it alone, and commit in order. */
#ifndef TT_INPUT_CHUNKS_H
#define TT_INPUT_CHUNKS_H

#include "core/trace.h"
#include "input/input.h"

enum {
    TT_CHUNK_PADDING = 64,  /* Zero bytes after a chunk, for parsers that read words and stop at a NUL. */
    TT_MAX_PIECE = 32 << 20 /* Bytes in one line of text, or one event or top-level value of JSON. */
};

typedef struct {
    char *at; /* The parser may change the bytes. */
    size_t len;
    uint64_t offset;
    bool last;
} tt_chunk;

typedef struct {
    /* How many of these bytes to take as a chunk; 0 asks for more. */
    size_t (*cut)(const char *bytes, size_t len);
    void (*parse)(void *worker, tt_chunk *chunk);
    tt_status (*commit)(void *worker, const tt_chunk *chunk, tt_error *err);
    void *workers; /* An array with one for each of the trace's threads. */
    size_t worker_size;
} tt_chunk_parser;

tt_status tt_parse_chunks(tt_trace *trace, tt_input *input, const tt_chunk_parser *parser, tt_error *err);

#endif
