#include "core/rings.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "format/vec.h"

typedef struct {
    tt_ring *ring;
    uint64_t capacity; /* The ring's own copy is blank after a fork. */
    bool lent;
} entry;

_Atomic uint64_t tt_rings_generation = 1;
atomic_bool tt_rings_several;
tt_bell tt_rings_bell;

static struct {
    pthread_mutex_t lock;
    TT_VEC(entry) all;
    uint64_t least_words;
    bool open, drop;
} rings = {.lock = PTHREAD_MUTEX_INITIALIZER};

static size_t bytes_for(uint64_t capacity)
{
    return sizeof(tt_ring) + capacity * sizeof(uint64_t);
}

void tt_rings_open(uint64_t words, bool drop)
{
    pthread_mutex_lock(&rings.lock);
    rings.least_words = words;
    rings.drop = drop;
    rings.open = true;
    tt_rings_generation++;
    pthread_mutex_unlock(&rings.lock);
}

void tt_rings_close(void)
{
    pthread_mutex_lock(&rings.lock);
    rings.open = false;
    tt_rings_generation++;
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

static entry *add_ring(uint64_t words)
{
    uint64_t capacity = TT_MIN_RING_WORDS;
    while (capacity < words)
        capacity *= 2;
    if (!TT_RESERVE(rings.all, rings.all.len + 1))
        return NULL;
    /* No event should meet a page fault: not on first use, nor from copy-on-write after the program forks. */
    size_t bytes = bytes_for(capacity);
    tt_ring *ring = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (ring == MAP_FAILED)
        return NULL;
    madvise(ring, bytes, MADV_WIPEONFORK);
    ring->capacity = capacity;
    ring->open = true;
    rings.all.at[rings.all.len] = (entry){ring, capacity, false};
    return &rings.all.at[rings.all.len++];
}

static int lend(uint64_t words, tt_loan *loan)
{
    entry *best = NULL;
    for (size_t i = 0; i < rings.all.len; i++) {
        entry *spare = &rings.all.at[i];
        if (!spare->lent && spare->capacity >= words && (!best || spare->capacity < best->capacity))
            best = spare;
    }
    best = best ? best : add_ring(words);
    if (!best)
        return ENOMEM;
    best->lent = true;
    tt_rings_several = rings.all.len > 1;
    *loan = (tt_loan){best->ring, tt_rings_generation, rings.drop};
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

tt_ring *tt_rings_at(size_t index)
{
    pthread_mutex_lock(&rings.lock);
    tt_ring *ring = index < rings.all.len ? rings.all.at[index].ring : NULL;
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
        tt_rings_generation++;
    }
    pthread_mutex_unlock(&rings.lock);
}
