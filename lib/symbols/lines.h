/* From an address in a binary to functions and lines. */
#ifndef TT_SYMBOLS_LINES_H
#define TT_SYMBOLS_LINES_H

#include "base/vec.h"
#include "symbols/binary.h"

enum { TT_MAX_INLINED = 32 };

/* Its strings are the binary's, and any may be NULL. */
typedef struct {
    const char *symbol; /* Perhaps mangled. */
    const char *file;
    const char *folder; /* The folder that a relative `file` is in. */
    uint64_t line;      /* 0 if it is not known. */
} tt_source_frame;

typedef struct tt_debug_info tt_debug_info;

/* The binary must outlive it. NULL when memory runs out. */
tt_debug_info *tt_debug_info_new(const tt_binary *binary);
void tt_debug_info_free(tt_debug_info *lines); /* Accepts NULL. */

/* The functions that were inlined at the address, innermost first, and then the one that holds them. Returns how many,
 * which is 0 only when memory runs out. */
size_t tt_debug_info_at(tt_debug_info *lines, uint64_t address, tt_source_frame frames[TT_MAX_INLINED]);

#endif
