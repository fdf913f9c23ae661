/* Finds the repeats in a block's sequence of events, as LZ77 does in bytes. */
#include "format/encode.h"

enum { TABLE_BITS = 14, TABLES = 3, GOOD_ENOUGH = 256 };

/* Each table remembers where the next so many events were last seen together. */
static const unsigned context_length[TABLES] = {12, 3, 1};

static uint32_t *recent_slot(tt_encoder *e, unsigned table, const uint64_t *sums, size_t at)
{
    /* With sums[i] = key[i] + 2^4 * sums[i + 1], this difference depends on the next few keys alone. */
    unsigned length = context_length[table];
    uint64_t hash = sums[at] - (sums[at + length] << 4 * length);
    return &e->recent.at[table << TABLE_BITS | hash * 0x9e3779b97f4a7c15u >> (64 - TABLE_BITS)];
}

static size_t match_length(const uint64_t *keys, size_t count, size_t at, size_t from, size_t limit)
{
    size_t len = 0;
    for (limit = TT_MIN(limit, count - at); len < limit && keys[at + len] == keys[from + len];)
        len++;
    return len;
}

bool tt_choose_models(tt_encoder *e, const tt_event *events)
{
    size_t count = e->placed.len, slots = (size_t)TABLES << TABLE_BITS;
    /* The strides are not in use yet. */
    if (!TT_RESERVE(e->models, count) || !TT_RESERVE(e->recent, slots) ||
        !TT_RESERVE(e->strides, 2 * count + context_length[0]))
        return false;
    uint64_t *keys = e->strides.at, *sums = keys + count;
    memset(e->recent.at, 0xff, slots * sizeof *e->recent.at);
    memset(sums + count, 0, context_length[0] * sizeof *sums);
    for (size_t i = count; i--;) {
        keys[i] = e->placed.at[i].form;
        sums[i] = keys[i] * 0xd6e8feb86659fd93u;
        /* Blocks of one size make the best models for each other. */
        if (tt_value_family(keys[i] & 0xff) == TT_EV_ALLOC)
            sums[i] += (uint64_t)events[e->placed.at[i].index].value[TT_V_SIZE] * 0xa0761d6478bd642fu;
        sums[i] = (sums[i] ^ sums[i] >> 32) + (sums[i + 1] << 4);
    }
    for (size_t at = 0, distance = 0; at < count;) {
        size_t best = distance ? match_length(keys, count, at, at - distance, GOOD_ENOUGH) : 0;
        for (unsigned table = 0; table < TABLES && best < GOOD_ENOUGH; table++) {
            uint32_t from = *recent_slot(e, table, sums, at);
            size_t len = from == TT_NONE ? 0 : match_length(keys, count, at, from, GOOD_ENOUGH);
            if (len > best) {
                best = len;
                distance = at - from;
            }
        }
        /* A lone end costs less written out than copied. */
        if (best == 1 && (keys[at] & 0xff) == TT_EV_END)
            best = 0;
        for (size_t end = at + TT_MAX(best, 1); at < end; at++) {
            e->models.at[at] = best ? (uint32_t)(at - distance) : TT_NONE;
            for (unsigned table = 0; table < TABLES; table++)
                *recent_slot(e, table, sums, at) = (uint32_t)at;
        }
    }
    return true;
}
