#include "core/rings.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/link.h"

typedef struct {
    tt_ring *ring;
    uint64_t capacity; /* The ring's own copy is blank after a fork. */
    bool lent;
} entry;

tt_private_page tt_rings_page;
atomic_bool tt_rings_several;
tt_bell tt_rings_bell;

static struct {
    pthread_mutex_t lock;
    TT_VEC(entry) all;
    uint64_t least_words, busy_words, generations;
    bool open, drop, shared;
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

void tt_rings_open(uint64_t words, uint64_t busy_words, bool drop)
{
    pthread_mutex_lock(&rings.lock);
    rings.least_words = words;
    rings.busy_words = busy_words;
    rings.drop = drop;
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
        tt_bell_ring(&rings.all.at[i].ring->room);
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

static int add_ring(uint64_t words)
{
    uint64_t capacity = TT_MIN_RING_WORDS;
    while (capacity < words)
        capacity *= 2;
    if (!TT_RESERVE(rings.all, rings.all.len + 1))
        return ENOMEM;
    void *ring = NULL;
    size_t size = bytes_for(capacity);
    int error = rings.shared ? tt_link_share(TT_WIRE_RING, size, prepare_ring, &ring) : map_private(size, &ring);
    if (!error)
        rings.all.at[rings.all.len++] = (entry){ring, capacity, false};
    return error;
}

static int lend(uint64_t words, tt_loan *loan)
{
    entry *best = NULL;
    for (size_t i = 0; i < rings.all.len; i++) {
        entry *spare = &rings.all.at[i];
        if (!spare->lent && spare->capacity >= words && (!best || spare->capacity < best->capacity))
            best = spare;
    }
    int error = best ? 0 : add_ring(words);
    if (error)
        return error;
    best = best ? best : &rings.all.at[rings.all.len - 1];
    best->lent = true;
    tt_rings_several = rings.all.len > 1;
    *loan = (tt_loan){best->ring, tt_rings_page.generation, rings.busy_words, rings.drop};
    return 0;
}

int tt_rings_borrow(uint64_t words, tt_loan *loan)
{
    pthread_mutex_lock(&rings.lock);
    int error = rings.open ? lend(TT_MAX(words, rings.least_words), loan) : ESHUTDOWN;
    pthread_mutex_unlock(&rings.lock);
    return error;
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
