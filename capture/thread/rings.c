#include "thread/rings.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "thread/link.h"

#define WORDS(bytes) ((bytes) / sizeof(uint64_t))

enum { PAGE = 4096 };

typedef enum { FOR_FIRST, FOR_BUSY, FOR_LARGE_EVENT, PURPOSES } purpose;

/* Rings get smaller as they take more, so that all of them stay within 72 MiB. That is enough for 6,000 threads at
 * once. Each purpose has its own allowance, so that many idle threads leave the few busy ones their large rings. */
static const struct {
    purpose purpose;
    uint64_t most_words, until_bytes;
} tiers[] = {
    {FOR_FIRST, TT_MAX_RING_WORDS, 8 << 20}, {FOR_FIRST, WORDS(64 << 10), 12 << 20},
    {FOR_FIRST, WORDS(16 << 10), 18 << 20},  {FOR_FIRST, TT_MIN_RING_WORDS, 40 << 20},
    {FOR_BUSY, TT_MAX_RING_WORDS, 13 << 20}, {FOR_BUSY, WORDS(1 << 20), 21 << 20},
};
enum { MOST_FOR_LARGE_EVENTS = 11 << 20 };

typedef struct {
    tt_ring *ring;
    uint64_t capacity; /* The ring's own copy is blank after a fork. */
    bool lent;
} entry;

tt_private_page tt_rings_page;
atomic_bool tt_rings_several;
tt_wakeup tt_rings_wakeup;

static struct {
    pthread_mutex_t lock;
    TT_VEC(entry) all;
    tt_ring_sizes sizes;
    uint64_t taken[PURPOSES]; /* Bytes. */
    uint64_t largest, generations;
    bool open, shared;
    atomic_bool prepared;
} rings = {.lock = PTHREAD_MUTEX_INITIALIZER};

static size_t bytes_for(uint64_t capacity)
{
    return sizeof(tt_ring) + capacity * sizeof(uint64_t);
}

static void next_generation(void)
{
    tt_rings_page.generation = ++rings.generations;
}

bool tt_rings_are_a_copy(void)
{
    return rings.prepared && !tt_rings_are_ours();
}

void tt_rings_prepare(void)
{
    if (sysconf(_SC_PAGESIZE) == sizeof tt_rings_page)
        madvise(&tt_rings_page, sizeof tt_rings_page, MADV_WIPEONFORK);
    next_generation();
    rings.prepared = true;
}

void tt_rings_open(tt_ring_sizes sizes)
{
    pthread_mutex_lock(&rings.lock);
    rings.sizes = sizes;
    rings.largest = 0;
    memset(rings.taken, 0, sizeof rings.taken);
    rings.shared = tt_link_is_open();
    rings.open = true;
    next_generation();
    pthread_mutex_unlock(&rings.lock);
}

void tt_rings_close(void)
{
    pthread_mutex_lock(&rings.lock);
    rings.open = false;
    next_generation();
    for (size_t i = 0; i < rings.all.len; i++) {
        rings.all.at[i].ring->open = false;
        tt_wakeup_signal(&rings.all.at[i].ring->room);
    }
    pthread_mutex_unlock(&rings.lock);
}

static void unmap_all(bool even_lent)
{
    for (size_t i = 0; i < rings.all.len; i++)
        if (even_lent || !rings.all.at[i].lent)
            munmap(rings.all.at[i].ring, bytes_for(rings.all.at[i].capacity));
    rings.all.len = 0;
}

void tt_rings_discard(void)
{
    pthread_mutex_lock(&rings.lock);
    unmap_all(false);
    pthread_mutex_unlock(&rings.lock);
}

static void prepare_ring(void *memory, size_t size)
{
    tt_ring *ring = memory;
    ring->capacity = (size - sizeof *ring) / sizeof *ring->words;
    ring->open = true;
}

/* No event should meet a page fault: not on first use, nor from copy-on-write after the program forks. */
static int map_private(size_t size, void **out)
{
    *out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (*out == MAP_FAILED)
        return ENOMEM;
    madvise(*out, size, MADV_WIPEONFORK);
    prepare_ring(*out, size);
    return 0;
}

static uint64_t capacity_for(uint64_t words)
{
    uint64_t capacity = TT_MIN_RING_WORDS;
    while (capacity < words)
        capacity *= 2;
    return capacity;
}

static uint64_t memory_for(uint64_t capacity)
{
    return (bytes_for(capacity) + PAGE - 1) / PAGE * PAGE;
}

/* The capacity that a new ring may have, at most that of `words`; or 0. */
static uint64_t allowed_capacity(purpose why, uint64_t words)
{
    uint64_t wanted = capacity_for(words);
    if (!rings.sizes.busy)
        return wanted;
    /* A map is as large as the program makes it. Sizes double, so these take twice the largest at most. */
    if (why == FOR_LARGE_EVENT)
        return wanted > rings.largest || rings.taken[why] + memory_for(wanted) <= MOST_FOR_LARGE_EVENTS ? wanted : 0;
    for (size_t i = 0; i < TT_COUNT(tiers); i++) {
        uint64_t capacity = TT_MIN(wanted, tiers[i].most_words);
        if (tiers[i].purpose == why && rings.taken[why] + memory_for(capacity) <= tiers[i].until_bytes)
            return capacity;
    }
    return 0;
}

static int add_ring(purpose why, uint64_t capacity)
{
    if (!TT_RESERVE(rings.all, rings.all.len + 1))
        return ENOMEM;
    void *ring = NULL;
    size_t size = bytes_for(capacity);
    int error = rings.shared ? tt_link_share(TT_WIRE_RING, size, prepare_ring, &ring) : map_private(size, &ring);
    if (error)
        return error;
    rings.all.at[rings.all.len++] = (entry){ring, capacity, false};
    rings.taken[why] += memory_for(capacity);
    rings.largest = TT_MAX(rings.largest, capacity);
    return 0;
}

static entry *smallest_spare(uint64_t words)
{
    entry *best = NULL;
    for (size_t i = 0; i < rings.all.len; i++) {
        entry *spare = &rings.all.at[i];
        if (!spare->lent && spare->capacity >= words && (!best || spare->capacity < best->capacity))
            best = spare;
    }
    return best;
}

/* One of `words` words if it can, and of no fewer than `least`. */
static int lend(purpose why, uint64_t words, uint64_t least, tt_loan *loan)
{
    uint64_t capacity = allowed_capacity(why, words);
    entry *ring = smallest_spare(TT_MAX(capacity, least));
    int error = 0;
    if (!ring)
        error = capacity < least ? ENOBUFS : add_ring(why, capacity);
    if (error && error != ECONNREFUSED)
        ring = smallest_spare(least);
    if (ring)
        error = 0;
    if ((error == EFBIG || error == ENOMEM) && why == FOR_FIRST)
        error = add_ring(why, TT_MIN_RING_WORDS);
    if (error)
        return error;
    if (!ring)
        ring = &rings.all.at[rings.all.len - 1];
    ring->lent = true;
    tt_rings_several = rings.all.len > 1;
    *loan = (tt_loan){ring->ring, tt_rings_page.generation, ring->capacity < rings.sizes.busy};
    return 0;
}

static int borrow(purpose why, uint64_t least, tt_loan *loan)
{
    pthread_mutex_lock(&rings.lock);
    const uint64_t words[PURPOSES] = {rings.sizes.first, rings.sizes.busy, least};
    int error = rings.open ? lend(why, words[why], least, loan) : ESHUTDOWN;
    pthread_mutex_unlock(&rings.lock);
    return error;
}

int tt_rings_borrow_first(tt_loan *loan)
{
    return borrow(FOR_FIRST, TT_MIN_RING_WORDS, loan);
}

int tt_rings_borrow_busy(uint64_t words, tt_loan *loan)
{
    return borrow(FOR_BUSY, 2 * words, loan);
}

int tt_rings_borrow_at_least(uint64_t words, tt_loan *loan)
{
    return borrow(FOR_LARGE_EVENT, words, loan);
}

void tt_rings_give_back(tt_ring *ring)
{
    pthread_mutex_lock(&rings.lock);
    size_t i = 0;
    while (i < rings.all.len && rings.all.at[i].ring != ring)
        i++;
    if (i < rings.all.len)
        rings.all.at[i].lent = false;
    else
        munmap(ring, bytes_for(ring->capacity));
    pthread_mutex_unlock(&rings.lock);
}

tt_ring *tt_rings_at(size_t index, uint64_t *capacity)
{
    pthread_mutex_lock(&rings.lock);
    tt_ring *ring = index < rings.all.len ? rings.all.at[index].ring : NULL;
    *capacity = ring ? rings.all.at[index].capacity : 0;
    pthread_mutex_unlock(&rings.lock);
    return ring;
}

void tt_rings_before_fork(void)
{
    pthread_mutex_lock(&rings.lock);
}

void tt_rings_after_fork(bool in_child)
{
    if (in_child) {
        unmap_all(true);
        rings.open = false;
        next_generation();
    }
    pthread_mutex_unlock(&rings.lock);
}
