/* Verifies every byte of a log. A reader looks only at the blocks that it needs, and trusts the index for the rest. */
#ifndef TT_REWRITE_INSPECT_H
#define TT_REWRITE_INSPECT_H

#include "log/source.h"

typedef struct {
    const char *path, *problem;
    uint64_t offset, size;
    const tt_log_block *block; /* NULL for what the reader does not list: a file header, the index, or no block. */
    bool is_lost;              /* The block cannot be used, or there is no telling what was there. */
} tt_flaw;

/* No table is short of anything for the loss of such a block alone. */
static inline bool tt_is_redundant(unsigned kind)
{
    return kind == TT_BLOCK_NAMES || kind == TT_BLOCK_CHECKPOINT || kind == TT_BLOCK_CLOSE || kind == TT_BLOCK_INDEX;
}

/* One file. */
typedef struct {
    tt_log_file *file;
    tt_log_source **sources; /* Its streams, among the trace's. */
    size_t source_count;
    tt_log_source **owners; /* For each block; NULL if it is no stream's. */
    TT_VEC(tt_flaw) flaws;  /* In the file's order. */
} tt_inspection;

typedef tt_status tt_inspected(void *context, const tt_inspection *log, tt_error *err);

/* Calls `found` for each of the trace's logs. `verb` is for messages. */
tt_status tt_inspect(tt_trace *trace, const char *verb, tt_inspected *found, void *context, tt_error *err);

#endif
