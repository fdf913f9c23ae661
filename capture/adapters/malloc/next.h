/* The allocator that the program would use without us: libc's, or one that is preloaded after us. */
#ifndef TT_MALLOC_NEXT_H
#define TT_MALLOC_NEXT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    int (*posix_memalign)(void **out, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
} tt_allocator;

enum { TT_EARLY_BYTES = 4096 };

extern _Atomic(const tt_allocator *) tt_next_found;
extern char tt_early_blocks[TT_EARLY_BYTES];

const tt_allocator *tt_next_find(void);

/* Needs no constructor to have run. While the search itself allocates, this gives a stand-in. */
static inline const tt_allocator *tt_next(void)
{
    const tt_allocator *next = atomic_load_explicit(&tt_next_found, memory_order_acquire);
    return __builtin_expect(next != NULL, 1) ? next : tt_next_find();
}

/* Whether the stand-in gave out this block. Such a block is never taken back. */
static inline bool tt_is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)tt_early_blocks < TT_EARLY_BYTES;
}

/* Reallocates a block of the stand-in, or NULL. */
void *tt_early_move(void *block, size_t size);

/* The next allocator's own definition of a symbol, or NULL. Takes the loader's lock. */
void *tt_next_own(const char *symbol);

#endif
