/* Hashing a word at a time. */
#ifndef TT_MALLOC_HASH_H
#define TT_MALLOC_HASH_H

#include <stdint.h>

/* One to one. The high bits are the well-mixed ones. */
static inline uint64_t tt_scatter(uint64_t word)
{
    return word * 0x9e3779b97f4a7c15u;
}

static inline uint64_t tt_mix(uint64_t hash, uint64_t word)
{
    __uint128_t wide = (__uint128_t)(hash ^ word) * 0xd6e8feb86659fd93u;
    return (uint64_t)wide ^ (uint64_t)(wide >> 64);
}

#endif
