/* Whose each block is: the op, module, line and library that allocated it, and what kind of memory it turned out to be.
 */
#ifndef TT_MEMORY_OWNERS_H
#define TT_MEMORY_OWNERS_H

#include "analysis/memory/flow.h"
#include "analysis/memory/locations.h"
#include "analysis/memory/replay.h"
#include "analysis/memory/uses.h"

typedef enum {
    TT_KIND_OTHER,
    TT_KIND_PARAMETER,
    TT_KIND_GRADIENT,
    TT_KIND_OPTIMIZER,
    TT_KIND_ACTIVATION,
    TT_KIND_INPUT,
    TT_KIND_TEMPORARY,
    TT_KIND_COMMUNICATION,
    TT_KIND_KV_CACHE,
    TT_KIND_EARLIER, /* Taken before the trace, and known only from the allocator's totals. */
    TT_MEMORY_KINDS,
} tt_memory_kind;

extern const char *const tt_memory_kind_names[TT_MEMORY_KINDS];

typedef struct {
    uint32_t account, place;
    uint32_t op, module, library; /* Texts of the places. */
} tt_owner_key;

typedef struct {
    tt_owner_key key;
    int64_t bytes, blocks; /* Live. */
    bool grows_cache;      /* Its blocks have been seen to be a KV cache's. */
} tt_owner;

/* What is known of a live block. */
typedef struct {
    uint64_t serial; /* Numbers the blocks from 1, as they are born. */
    uint64_t op, node;
    int64_t size;
    uint32_t owner, track;
    uint32_t turn, step; /* Its process's, as it was born. */
    uint32_t weight_of;  /* The module whose weight it is, as a text. */
    uint8_t phase;
    bool is_read_forward, is_detached; /* By an outermost op. */
    bool is_blank;                     /* The op that made it computed nothing. */
    uint8_t kind;                      /* If it does not depend on how long the block lives. */
} tt_origin_of_block;

typedef struct {
    uint32_t op, module; /* Texts, plus one. */
    uint32_t library;    /* A text. */
    uint8_t kind;
    bool is_heap;
} tt_owner_site;

typedef struct {
    tt_replay *replay;
    tt_flow flow;
    tt_locations places;
    TT_VEC(tt_owner) all;
    tt_map by_names,
        names; /* An op, a module and a library's function make a number, which a place and an account make an owner. */
    TT_VEC(tt_origin_of_block) blocks;
    tt_owner_site *sites;
    const tt_event *event;
    const tt_origin_of_block *input; /* The block of the event in hand, if that is an outermost op's input. */
    uint64_t born;
    tt_unseen_weights unseen;
    tt_uses uses;
    bool follows_blocks; /* Set by a caller that passes on each birth and death, and so learns blocks' kinds. */
    bool failed;         /* Memory ran out. */
} tt_owners;

/* False when memory runs out. Call tt_owners_free either way. */
bool tt_owners_init(tt_owners *owners, tt_replay *replay);
/* Takes every event, before the replay does. */
void tt_owners_see(tt_owners *owners, const tt_event *event, const tt_context *context);
/* Who is asking in an allocation or a failed request; without the account. */
tt_owner_key tt_owners_key(tt_owners *owners, const tt_event *event);
/* Whether the input in hand is one that its outermost op changes in place. */
bool tt_owners_input_is_written(const tt_owners *owners);
/* From the replay's watcher. The first gives NULL when memory runs out. */
const tt_origin_of_block *tt_owners_born(tt_owners *owners, uint32_t index, bool is_earlier);
const tt_origin_of_block *tt_owners_died(tt_owners *owners, uint32_t index);

/* As it dies, or at the end. What a forward pass frees again is an activation only in a run with no backward pass,
 * which shows later: that is TT_MEMORY_KINDS, for tt_settle_kind. */
tt_memory_kind tt_kind_of(const tt_owners *owners, const tt_origin_of_block *block, bool has_died);
tt_memory_kind tt_settle_kind(const tt_owners *owners, uint32_t track, tt_memory_kind kind);
void tt_owners_free(tt_owners *owners);

#endif
