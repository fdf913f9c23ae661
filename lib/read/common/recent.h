/* A map that forgets, so that its memory is bounded: a key stays for at least TT_RECENT_KEYS more additions. */
#ifndef TT_READ_COMMON_RECENT_H
#define TT_READ_COMMON_RECENT_H

#include "base/map.h"

enum { TT_RECENT_KEYS = 100000 };

/* Zero-initialised means empty. */
typedef struct {
    tt_map newer, older;
} tt_recent;

static inline uint32_t tt_recent_get(const tt_recent *recent, uint64_t key, uint32_t space)
{
    uint32_t value = tt_map_get(&recent->newer, key, space);
    return value != TT_NONE ? value : tt_map_get(&recent->older, key, space);
}

static inline uint32_t tt_recent_take(tt_recent *recent, uint64_t key, uint32_t space)
{
    uint32_t newer = tt_map_take(&recent->newer, key, space), older = tt_map_take(&recent->older, key, space);
    return newer != TT_NONE ? newer : older;
}

/* False when memory runs out. */
static inline bool tt_recent_put(tt_recent *recent, uint64_t key, uint32_t space, uint32_t value)
{
    if (recent->newer.len >= TT_RECENT_KEYS) {
        tt_map_free(&recent->older);
        *recent = (tt_recent){.older = recent->newer};
    }
    return tt_map_put(&recent->newer, key, space, value);
}

static inline void tt_recent_free(tt_recent *recent)
{
    tt_map_free(&recent->newer);
    tt_map_free(&recent->older);
}

#endif
