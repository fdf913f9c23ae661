/* A table from hashes to ids that any thread can read without a lock. For C and C++.
 *
 * A key is taken for what it stands for: among a million keys, two are alike once in 40 million runs. */
#ifndef TT_TORCH_MEMO_H
#define TT_TORCH_MEMO_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint64_t key;
    uint32_t value; /* 0 in an empty slot. */
} tt_memo_slot;

typedef struct tt_memo_table {
    uint64_t mask;
    struct tt_memo_table *earlier; /* Never freed, since a reader may still be in it. */
} tt_memo_table;

/* Zero-initialised means empty. */
typedef struct {
    tt_memo_table *table;
    uint64_t count;
    bool busy;
} tt_memo;

enum { TT_MEMO_FIRST_SLOTS = 256, TT_MEMO_MOST = 1 << 20 };

static inline uint64_t tt_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word ^ 0xa0761d6478bd642fu) * 0x9e3779b97f4a7c15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t tt_mix_text(uint64_t hash, const char *text, size_t len)
{
    uint64_t word = 0;
    hash = tt_mix(hash, len);
    if (len < sizeof word) {
        for (size_t i = 0; i < len; i++)
            word = word << 8 | (unsigned char)text[i];
        return tt_mix(hash, word);
    }
    for (size_t at = 0; at + sizeof word < len; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = tt_mix(hash, word);
    }
    memcpy(&word, text + len - sizeof word, sizeof word);
    return tt_mix(hash, word);
}

static inline tt_memo_slot *tt_memo_slots(tt_memo_table *table)
{
    return (tt_memo_slot *)(table + 1);
}

/* 0 if absent. */
static inline uint32_t tt_memo_get(const tt_memo *memo, uint64_t key)
{
    tt_memo_table *table = __atomic_load_n(&memo->table, __ATOMIC_ACQUIRE);
    for (uint64_t i = key; table; i++) {
        const tt_memo_slot *slot = &tt_memo_slots(table)[i & table->mask];
        uint32_t value = __atomic_load_n(&slot->value, __ATOMIC_ACQUIRE);
        if (!value || slot->key == key)
            return value;
    }
    return 0;
}

static inline void tt_memo_insert(tt_memo_table *table, tt_memo_slot entry)
{
    uint64_t i = entry.key;
    while (tt_memo_slots(table)[i & table->mask].value)
        i++;
    tt_memo_slots(table)[i & table->mask].key = entry.key;
    __atomic_store_n(&tt_memo_slots(table)[i & table->mask].value, entry.value, __ATOMIC_RELEASE);
}

static inline bool tt_memo_make_room(tt_memo *memo)
{
    tt_memo_table *old = memo->table;
    if (old && 2 * memo->count <= old->mask)
        return true;
    uint64_t slots = old ? 2 * (old->mask + 1) : (uint64_t)TT_MEMO_FIRST_SLOTS;
    tt_memo_table *table = (tt_memo_table *)calloc(1, sizeof *table + slots * sizeof(tt_memo_slot));
    if (!table)
        return false;
    table->mask = slots - 1;
    table->earlier = old;
    for (uint64_t i = 0; old && i <= old->mask; i++)
        if (tt_memo_slots(old)[i].value)
            tt_memo_insert(table, tt_memo_slots(old)[i]);
    __atomic_store_n(&memo->table, table, __ATOMIC_RELEASE);
    return true;
}

static inline uint64_t tt_memo_count(const tt_memo *memo)
{
    return __atomic_load_n(&memo->count, __ATOMIC_RELAXED);
}

/* Returns `value`. It never waits, so it is safe under any lock and after a fork: if another thread is adding, or the
 * table is full, the entry is left out. */
static inline uint32_t tt_memo_put(tt_memo *memo, uint64_t key, uint32_t value)
{
    if (!value || __atomic_test_and_set(&memo->busy, __ATOMIC_ACQUIRE))
        return value;
    if (memo->count < TT_MEMO_MOST && !tt_memo_get(memo, key) && tt_memo_make_room(memo)) {
        tt_memo_slot entry = {key, value};
        tt_memo_insert(memo->table, entry);
        __atomic_store_n(&memo->count, memo->count + 1, __ATOMIC_RELAXED);
    }
    __atomic_clear(&memo->busy, __ATOMIC_RELEASE);
    return value;
}

#endif
