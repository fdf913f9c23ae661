#include "base/intern.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t tt_hash(tt_str bytes)
{
    return XXH3_64bits(bytes.at, bytes.len);
}

static uint32_t find_among(const tt_interner *in, uint32_t id, tt_str bytes)
{
    while (id != TT_NONE && !tt_str_equal(tt_intern_get(in, id), bytes))
        id = in->items.at[id].twin;
    return id;
}

uint32_t tt_intern_find(const tt_interner *in, tt_str bytes)
{
    return find_among(in, tt_map_get(&in->by_hash, tt_hash(bytes), 0), bytes);
}

uint32_t tt_intern(tt_interner *in, tt_str bytes)
{
    uint64_t hash = tt_hash(bytes);
    uint32_t twin = tt_map_get(&in->by_hash, hash, 0), id = find_among(in, twin, bytes);
    if (id != TT_NONE)
        return id;
    size_t padded = (bytes.len + 4) & ~(size_t)3;
    char *to = tt_buf_room(&in->bytes, padded);
    id = (uint32_t)in->items.len;
    if (!to || bytes.len >= UINT32_MAX || id == TT_NONE || !TT_RESERVE(in->items, in->items.len + 1) ||
        !tt_map_put(&in->by_hash, hash, 0, id))
        return TT_NONE;
    memset(to + padded - 4, 0, 4);
    if (bytes.len)
        memcpy(to, bytes.at, bytes.len);
    in->items.at[in->items.len++] = (tt_interned){in->bytes.len, (uint32_t)bytes.len, twin};
    in->bytes.len += padded;
    return id;
}

void tt_interner_free(tt_interner *in)
{
    free(in->bytes.at);
    free(in->items.at);
    tt_map_free(&in->by_hash);
    *in = (tt_interner){0};
}
