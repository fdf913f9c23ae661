#include "base/map.h"

static bool enlarge(tt_map *map)
{
    tt_map larger = {.len = map->len, .cap = map->cap ? map->cap * 2 : 16};
    larger.slots = malloc(larger.cap * sizeof *larger.slots);
    if (!larger.slots)
        return false;
    memset(larger.slots, 0xff, larger.cap * sizeof *larger.slots);
    for (size_t i = 0; i < map->cap; i++)
        if (map->slots[i].value != TT_NONE)
            *tt_map_probe(&larger, map->slots[i].key, map->slots[i].space) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

bool tt_map_put(tt_map *map, uint64_t key, uint32_t space, uint32_t value)
{
    if (tt_map_is_full(map) && !enlarge(map))
        return false;
    tt_map_slot *slot = tt_map_probe(map, key, space);
    map->len += slot->value == TT_NONE;
    *slot = (tt_map_slot){key, space, value};
    return true;
}

uint32_t tt_map_take(tt_map *map, uint64_t key, uint32_t space)
{
    if (!map->len)
        return TT_NONE;
    size_t hole = (size_t)(tt_map_probe(map, key, space) - map->slots), mask = map->cap - 1;
    uint32_t value = map->slots[hole].value;
    if (value == TT_NONE)
        return TT_NONE;
    /* Pull later entries back over the hole: with no tombstones, churn never slows a look-up. */
    for (size_t i = (hole + 1) & mask; map->slots[i].value != TT_NONE; i = (i + 1) & mask) {
        size_t home = tt_map_home(map, map->slots[i].key, map->slots[i].space);
        if (((i - home) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = TT_NONE;
    map->len--;
    return value;
}

void tt_map_clear(tt_map *map)
{
    if (map->len)
        memset(map->slots, 0xff, map->cap * sizeof *map->slots);
    map->len = 0;
}

void tt_map_free(tt_map *map)
{
    free(map->slots);
    *map = (tt_map){0};
}
