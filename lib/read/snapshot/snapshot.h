/* Between the files that read a PyTorch CUDA memory snapshot. */
#ifndef TT_READ_SNAPSHOT_SNAPSHOT_H
#define TT_READ_SNAPSHOT_SNAPSHOT_H

#include "core/trace.h"
#include "read/snapshot/pickle.h"

/* The pickle's known words. Keys come first, and of those a history entry's. */
/* clang-format off */
enum {
    TT_W_ACTION, TT_W_ADDR, TT_W_SIZE, TT_W_STREAM, TT_W_TIME_US, TT_W_FRAMES, TT_W_DEVICE_FREE, TT_W_POOL_ID,
    TT_ENTRY_KEYS,
    TT_W_NAME = TT_ENTRY_KEYS, TT_W_FILENAME, TT_W_LINE, TT_W_STAGE, TT_W_DEVICE, TT_W_ADDRESS, TT_W_TOTAL_SIZE,
    TT_W_SEGMENT_TYPE, TT_W_IS_EXPANDABLE, TT_W_BLOCKS, TT_W_REQUESTED_SIZE, TT_W_STATE, TT_W_HISTORY, TT_W_REAL_SIZE,
    TT_W_SEGMENTS, TT_W_DEVICE_TRACES, TT_W_ANNOTATIONS, TT_W_SETTINGS, TT_W_ALLOC_CONF, TT_W_SEGMENT_POOL_ID,
    TT_W_MAX_ROUND_THRESHOLD, TT_W_DIVISIONS, TT_SNAPSHOT_KEYS,
    TT_W_ALLOC = TT_SNAPSHOT_KEYS, TT_W_FREE, TT_W_FREE_REQUESTED, TT_W_FREE_COMPLETED, TT_W_SEGMENT_ALLOC,
    TT_W_SEGMENT_FREE, TT_W_SEGMENT_MAP, TT_W_SEGMENT_UNMAP, TT_W_OOM, TT_W_SNAPSHOT, TT_W_SMALL, TT_W_LARGE,
    TT_W_ALLOCATED, TT_W_INACTIVE, TT_W_START, TT_W_END,
    TT_W_SIZE_CLASS, /* The first of the keys of TT_W_DIVISIONS. */
    TT_SNAPSHOT_WORDS = TT_W_SIZE_CLASS + 16,
};
/* clang-format on */

/* What a site says beyond its device, stream and stack. */
enum {
    TT_SITE_EARLIER = 1,
    TT_SITE_SMALL = 2,
    TT_SITE_LARGE = 4,
    TT_SITE_EXPANDABLE = 8,
    TT_SITE_BACKWARD = 16,
    TT_SITE_POOL = TT_SITE_SMALL | TT_SITE_LARGE,
    TT_SITE_PRIVATE = 256, /* Its multiples number the private pools, from 1. */
};

enum { TT_SNAPSHOT_DEVICES = 1024 };

/* The time of an entry that has none, until the history's first is known. */
#define TT_NO_TIME INT64_MIN
/* No size is this great, so that sums of two fit. */
#define TT_SIZE_LIMIT (UINT64_C(1) << 62)

typedef enum { TT_USE_FREE, TT_USE_LIVE, TT_USE_PENDING } tt_snapshot_use;

typedef struct {
    uint64_t address, size, requested, stream;
    uint64_t free_after; /* The size of the free block that follows it in its segment. */
    tt_value frames;
    tt_snapshot_use state;
    unsigned flags; /* The TT_SITE_ flags of the block's segment. */
} tt_snapshot_block;

typedef struct {
    uint64_t address, size, stream;
    uint32_t device;
    unsigned flags;
    size_t first_block, blocks;
} tt_snapshot_segment;

typedef TT_VEC(tt_snapshot_segment) tt_snapshot_segments;

/* A history's segment_alloc and its kin. */
typedef struct {
    tt_snapshot_segment segment;
    bool taken;
} tt_segment_change;

/* An event of a history, in half the room. Kind 0 is none. */
typedef struct {
    int64_t time;
    uint64_t value[2];
    uint32_t site;
    uint8_t kind, has;
} tt_history_event;

/* Each of the four parts is in order of time. Where times are equal, they come in the order here. */
typedef struct {
    tt_source base;
    uint32_t track;
    tt_event_vec opening, scopes;
    TT_VEC(tt_history_event) history;
    TT_VEC(size_t) device_ends; /* Each device's history is a stretch of its own. */
    tt_event_vec closing;
} tt_snapshot_source;

typedef struct tt_snapshot_sites tt_snapshot_sites;

typedef struct {
    tt_pickle pickle;
    tt_snapshot_source *source;
    tt_snapshot_sites *sites;
    tt_error *err;
    /* The state at the dump. Segments are in order of device and address. */
    tt_snapshot_segments segments;
    TT_VEC(tt_snapshot_block) blocks;
    tt_map private_pools;          /* Their numbers, by the two halves of their ids. */
    size_t entries;                /* History entries read so far, on all devices. */
    int64_t first_time, last_time; /* TT_NO_TIME while none is known. */
} tt_snapshot;

/* An address that a history mentions: the block that was there at its start, and the latest one. */
typedef struct {
    tt_snapshot_block first, last; /* Their `size` is unknown. */
    uint64_t reach;                /* The greatest request there. */
    /* Places in the history, plus one: of the last block's allocation, and of a completion that was only assumed. */
    size_t allocation, completion;
    bool reused; /* The last block is not the first. */
} tt_snapshot_slot;

/* One device's part. */
typedef struct {
    uint32_t index;
    const tt_snapshot_segment *segments;
    size_t count;
    TT_VEC(tt_segment_change) changes;
    TT_VEC(tt_snapshot_slot) slots;
    tt_map slot_at;
    /* Its segments before the history; and those that were given back, and taken, between that and the dump. */
    tt_snapshot_segments at_start, gone, late;
} tt_snapshot_device;

/* Sets the source's `open` and `release`. */
void tt_snapshot_source_init(tt_snapshot_source *source);
/* Adds an event, without its time, about a block or a segment. */
tt_status tt_snapshot_add(tt_snapshot *s, tt_event_vec *to, unsigned kind, uint32_t site, uint64_t address,
                          uint64_t size);

/* Adds the private pool of this id, unless it is the default one, to TT_SITE_ flags. */
tt_status tt_snapshot_add_pool(tt_snapshot *s, tt_value id, unsigned *flags);

tt_status tt_snapshot_read_state(tt_snapshot *s, tt_value segments);
/* These three come in turn for each device. The first adds its history, and notes its changes and slots. */
tt_status tt_snapshot_read_history(tt_snapshot *s, tt_snapshot_device *device, tt_value entries);
/* Works out the device's last three fields from the others. */
tt_status tt_snapshot_undo_segments(tt_snapshot *s, tt_snapshot_device *device);
/* Adds the events that lead to the history's start, and from its end to the dump. */
tt_status tt_snapshot_add_edges(tt_snapshot *s, tt_snapshot_device *device);

typedef struct {
    uint32_t device;
    uint64_t stream;
    unsigned flags;
    tt_value frames;
} tt_snapshot_origin;

tt_snapshot_sites *tt_snapshot_sites_new(void);
void tt_snapshot_sites_free(tt_snapshot_sites *sites); /* Accepts NULL. */
tt_status tt_snapshot_site(tt_snapshot *s, tt_snapshot_origin facts, uint32_t *site);
/* Replaces `*site` with one that also has the attribute `block_size`. */
tt_status tt_snapshot_sized_site(tt_snapshot *s, uint64_t block_size, uint32_t *site);
/* A site with no attributes. `device` may be TT_NONE. */
tt_status tt_snapshot_named_site(tt_snapshot *s, tt_str name, uint32_t device, uint32_t *site);
/* Repairs the text and interns it. TT_NONE when memory runs out. */
uint32_t tt_snapshot_string(tt_snapshot *s, tt_str text);

/* In nanoseconds, or TT_NO_TIME. */
static inline int64_t tt_snapshot_time(const tt_snapshot *s, tt_value time_us)
{
    uint64_t us;
    return tt_py_integer(&s->pickle, time_us, &us) && us < TT_TIME_LIMIT / 1000 ? (int64_t)us * 1000 : TT_NO_TIME;
}

#endif
