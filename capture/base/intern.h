/* Numbers distinct byte strings from 0, in order of arrival. Zero-initialised means empty. */
#ifndef TT_BASE_INTERN_H
#define TT_BASE_INTERN_H

#include "base/map.h"

typedef struct {
    size_t offset;
    uint32_t len;
    uint32_t twin; /* An earlier string with the same hash, or TT_NONE. */
} tt_interned;

typedef struct {
    tt_buf bytes;
    TT_VEC(tt_interned) items;
    tt_map by_hash;
} tt_interner;

uint64_t tt_hash(tt_str bytes);

/* TT_NONE if absent. */
uint32_t tt_intern_find(const tt_interner *in, tt_str bytes);
/* TT_NONE when memory runs out. `bytes` must not point into the interner. */
uint32_t tt_intern(tt_interner *in, tt_str bytes);
void tt_interner_free(tt_interner *in);

/* Followed by a NUL, aligned for 32-bit words, and valid until the next tt_intern. */
static inline tt_str tt_intern_get(const tt_interner *in, uint32_t id)
{
    return (tt_str){in->bytes.at + in->items.at[id].offset, in->items.at[id].len};
}

#endif
