#include "thread/deferred.h"

#include <pthread.h>

#include "thread/link.h"
#include "thread/registry.h"

enum { MOST_WAITING = 1 << 18, EVENT_WORDS = 4 };

typedef struct {
    uint64_t tag; /* 0 once it has been cancelled. */
    uint64_t address, size;
    uint32_t count, allocator;
} waiting;

atomic_bool tt_deferring;

static struct {
    pthread_mutex_t lock;
    TT_VEC(waiting) all;
    size_t first, cancelled;
    tt_map alloc_at; /* By address and allocator. */
} deferred = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Whoever writes the log counts those that still wait at the end as lost. */
static void publish_count(void)
{
    tt_link_page()->deferred = deferred.all.len - deferred.first - deferred.cancelled;
}

static void clear(void)
{
    free(deferred.all.at);
    tt_map_free(&deferred.alloc_at);
    memset(&deferred.all, 0, sizeof deferred.all);
    deferred.alloc_at = (tt_map){0};
    deferred.first = deferred.cancelled = 0;
    tt_deferring = false;
}

void tt_deferred_forget(bool in_child)
{
    if (in_child) { /* Another thread may have been changing it. */
        memset(&deferred, 0, sizeof deferred);
        pthread_mutex_init(&deferred.lock, NULL);
    }
    pthread_mutex_lock(&deferred.lock);
    clear();
    pthread_mutex_unlock(&deferred.lock);
}

/* A block's allocation and its free have different names if they have different lines. */
static uint32_t allocator_of(uint32_t site)
{
    tt_name_table *name_table = tt_registry_lock();
    if (!name_table)
        return 0;
    uint64_t key =
        tt_allocator_key(tt_names_site(&name_table->names, site < name_table->names.sites.items.len ? site : 0));
    tt_registry_unlock();
    return (uint32_t)tt_hash((tt_str){(const char *)&key, sizeof key});
}

static bool is_alloc(const waiting *event)
{
    return event->tag && tt_ring_unpack(event->tag).kind == TT_EV_ALLOC;
}

static void compact(void)
{
    size_t kept = 0;
    tt_map_clear(&deferred.alloc_at);
    for (const waiting *event = deferred.all.at + deferred.first; event < TT_END(deferred.all); event++) {
        if (is_alloc(event))
            tt_map_put(&deferred.alloc_at, event->address, event->allocator, (uint32_t)kept);
        if (event->tag)
            deferred.all.at[kept++] = *event;
    }
    deferred.all.len = kept;
    deferred.first = deferred.cancelled = 0;
}

/* Whether a free of that block waits. Only the latest events are looked at: a block is mostly reusable at once. */
static bool follows_its_free(const waiting *reusable)
{
    enum { NEAR = 64 };
    for (size_t i = deferred.all.len; i > deferred.first && deferred.all.len - i < NEAR; i--)
        if (deferred.all.at[i - 1].tag && deferred.all.at[i - 1].address == reusable->address)
            return tt_ring_unpack(deferred.all.at[i - 1].tag).kind == TT_EV_FREE;
    return deferred.all.len - deferred.first - deferred.cancelled < MOST_WAITING / 4;
}

/* Returns how many events are lost by it. */
static unsigned add(waiting event)
{
    unsigned kind = tt_ring_unpack(event.tag).kind;
    uint32_t born = kind == TT_EV_FREE ? tt_map_take(&deferred.alloc_at, event.address, event.allocator) : TT_NONE;
    if (born != TT_NONE && born >= deferred.first) {
        deferred.all.at[born].tag = 0;
        deferred.cancelled++;
        return 2;
    }
    if (deferred.first + deferred.cancelled > deferred.all.len / 2 + 64)
        compact();
    if (deferred.all.len == MOST_WAITING || (kind == TT_EV_REUSABLE && !follows_its_free(&event)) ||
        !TT_PUSH(deferred.all, event))
        return 1;
    if (kind == TT_EV_ALLOC)
        tt_map_put(&deferred.alloc_at, event.address, event.allocator, (uint32_t)deferred.all.len - 1);
    tt_deferring = true;
    return 0;
}

/* As far as the thread's room goes, which ends at `limit`. */
static void release(uint64_t limit)
{
    for (; deferred.first < deferred.all.len && tt_self.head + EVENT_WORDS <= limit; deferred.first++) {
        const waiting *event = &deferred.all.at[deferred.first];
        if (event->tag)
            append(event->tag, event->count, event->address, event->size);
        else
            deferred.cancelled--;
    }
    if (deferred.first == deferred.all.len)
        clear();
}

static void defer(waiting event, bool may_write)
{
    uint64_t limit = may_write ? TT_MAX(tt_self.limit, tt_self.head + EVENT_WORDS) : 0;
    tt_host_state saved = tt_enter();
    event.allocator = allocator_of(tt_ring_unpack(event.tag).site);
    pthread_mutex_lock(&deferred.lock);
    unsigned lost = add(event);
    tt_ticks_boundary(); /* After those that another thread has released. */
    release(limit);
    publish_count();
    pthread_mutex_unlock(&deferred.lock);
    if (lost)
        tt_link_lose(lost);
    tt_leave(saved);
}

void tt_emit_memory_slowly(uint64_t tag, unsigned count, uint64_t address, uint64_t size)
{
    bool may_write = tt_thread_reserve(EVENT_WORDS, 0, false);
    if (may_write && !tt_deferring)
        append(tag, count, address, size);
    else if (!tt_self.depth && tt_capturing() && tt_rings_are_ours())
        defer((waiting){tag, address, size, count, 0}, may_write);
    if (may_write && tt_self.ending) /* libc frees memory after the last destructor, and a hook in free records that. */
        tt_thread_end();
}
