/* An open-addressing map from a pair of integers to an index. Zero-initialised means empty. */
#ifndef TT_BASE_MAP_H
#define TT_BASE_MAP_H

#include "base/vec.h"

typedef struct {
    uint64_t key;
    uint32_t space; /* The key's second half: the process, allocator or session that it belongs to. */
    uint32_t value; /* TT_NONE in an empty slot. */
} tt_map_slot;

typedef struct {
    tt_map_slot *slots;
    size_t len, cap;
} tt_map;

static inline size_t tt_map_home(const tt_map *map, uint64_t key, uint32_t space)
{
    __uint128_t mixed = (__uint128_t)(key + space * 0xd6e8feb86659fd93u) * 0x9e3779b97f4a7c15u;
    return (size_t)((uint64_t)(mixed >> 32) ^ (uint64_t)(mixed >> 64)) & (map->cap - 1);
}

/* The key's slot, or the empty one where it would go. The map must have slots. */
static inline tt_map_slot *tt_map_probe(const tt_map *map, uint64_t key, uint32_t space)
{
    for (size_t i = tt_map_home(map, key, space);; i = (i + 1) & (map->cap - 1)) {
        tt_map_slot *slot = &map->slots[i];
        if (slot->value == TT_NONE || (slot->key == key && slot->space == space))
            return slot;
    }
}

/* TT_NONE if absent. */
static inline uint32_t tt_map_get(const tt_map *map, uint64_t key, uint32_t space)
{
    return map->len ? tt_map_probe(map, key, space)->value : TT_NONE;
}

/* Each collision is a branch that cannot be foreseen, so a map stays sparse for as long as it fits the cache. */
static inline bool tt_map_is_full(const tt_map *map)
{
    return map->len * (map->cap < 1 << 14 ? 8 : 2) >= map->cap;
}

/* Adds or replaces. False when memory runs out. */
bool tt_map_put(tt_map *map, uint64_t key, uint32_t space, uint32_t value);
/* Removes the key and returns its value, or TT_NONE. */
uint32_t tt_map_take(tt_map *map, uint64_t key, uint32_t space);
void tt_map_clear(tt_map *map);
void tt_map_free(tt_map *map);

#endif
