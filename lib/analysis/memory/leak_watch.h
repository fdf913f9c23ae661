/* What each line holds at the end of each step, and what the whole process does. In a session with no steps, a stretch
 * of allocations stands in for a step, and the least that a line held during it for what it held at the end. */
#ifndef TT_MEMORY_LEAK_WATCH_H
#define TT_MEMORY_LEAK_WATCH_H

#include "analysis/memory/answer.h"
#include "analysis/memory/carried.h"
#include "analysis/memory/resident.h"

typedef enum { TT_HELD_BY_PROGRAM, TT_HELD_BY_GRAPH, TT_HELD_WITH_GRAPH, TT_HOLDS } tt_hold;

/* The evaluation steps of a run that trains are a series of their own: each kind pauses while the other runs. */
typedef enum { TT_OF_STEPS, TT_OF_EVALUATION, TT_SERIES } tt_series;

/* One line in one series. */
typedef struct {
    int64_t bytes, blocks;  /* Live at the last look. */
    int64_t earlier_blocks; /* Live at the look before the last. */
    tt_trend *trend;        /* Without the last look, until the end. NULL while all have seen the same. */
} tt_sighting;

/* A line; or where there is none, an op in a module. */
typedef struct {
    uint32_t account;
    uint32_t next; /* Of its session, plus one. */
    int64_t bytes, blocks, least;
    tt_sighting seen[TT_SERIES];
    /* The bytes that outlived a step: by what held them, and the owner that had most. */
    int64_t held[TT_HOLDS], most;
    uint32_t owner;
    /* The owner that has gained most, for where blocks are replaced by larger ones. */
    int64_t most_gained;
    uint32_t gainer;
} tt_leak_source;

typedef struct {
    uint64_t count;
    tt_when first, last, before_last;
    bool has_gone_on;      /* The session has allocated since the last. */
    tt_resident *resident; /* NULL until there is a reading. */
} tt_looks;

typedef struct {
    tt_looks looks[TT_SERIES];
    uint64_t all_looks, stretch, sources;
    uint64_t born[2], first_born; /* The last block born by the last look, by the one before, and by the first. */
    uint32_t first;               /* Source, plus one. */
    bool has_steps;
    tt_carried carried;
    tt_resident_reading reading; /* For the next look. */
    int64_t shared;              /* The resident pages of files and of shared memory. */
} tt_leak_session;

typedef struct {
    uint32_t source; /* Plus one. */
    int64_t held;
    int64_t bytes, first_bytes;
    uint64_t looks; /* By its last change. */
} tt_leak_share;

/* The state of the view. */
typedef struct {
    TT_VEC(tt_leak_source) sources;
    tt_map by_place;
    TT_VEC(tt_leak_share) shares; /* By owner. */
    TT_VEC(uint8_t) places;       /* By account: where its memory is. */
    tt_leak_session *sessions;
    size_t session_count;
} tt_leak_watch;

#define TT_LEAK_KINDS (TT_KIND_BIT(TT_EV_ITER_END) | TT_KIND_BIT(TT_EV_COUNTER))

/* The functions of a tt_memory_view. */
tt_status tt_leak_watch_begin(tt_memory_answer *answer, tt_error *err);
void tt_leak_watch_see(tt_memory_answer *answer, const tt_event *event, const tt_context *context);
void tt_leak_watch_born(tt_memory_answer *answer, const tt_origin_of_block *block);
void tt_leak_watch_died(tt_memory_answer *answer, const tt_origin_of_block *block);
void tt_leak_watch_read(tt_memory_answer *answer, const tt_origin_of_block *block);
void tt_leak_watch_release(void *state);
/* After the pass: takes in the blocks that are still live. */
void tt_leak_watch_end(tt_memory_answer *answer);

static inline bool tt_is_heap(const tt_memory_answer *answer, uint32_t account)
{
    return tt_str_equal(tt_account_device(&answer->replay.accounts, tt_memory_account(answer, account)),
                        TT_STR("malloc"));
}

#endif
