#include "ring/lanes.h"

#include <stdatomic.h>
#include <stddef.h>

enum { WORD_BITS = 64, WORDS = TT_LAST_LANE / WORD_BITS };

static _Atomic uint64_t threads;
static _Atomic uint64_t taken[WORDS]; /* A bit for each lane from 1 on. */

uint16_t tt_lane_take(void)
{
    if (threads++ < TT_OWN_ROWS)
        return 0;
    for (size_t word = 0; word < WORDS; word++)
        for (uint64_t bits = taken[word]; ~bits;) {
            unsigned bit = (unsigned)__builtin_ctzll(~bits);
            if (atomic_compare_exchange_weak(&taken[word], &bits, bits | UINT64_C(1) << bit))
                return (uint16_t)(word * WORD_BITS + bit + 1);
        }
    return TT_LAST_LANE;
}

void tt_lane_give_back(uint16_t lane)
{
    if (lane && lane != TT_LAST_LANE)
        taken[(lane - 1) / WORD_BITS] &= ~(UINT64_C(1) << (lane - 1) % WORD_BITS);
}

void tt_lanes_reset(void)
{
    for (size_t word = 0; threads > TT_OWN_ROWS && word < WORDS; word++)
        taken[word] = 0;
    threads = 0;
}
