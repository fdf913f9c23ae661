#include "adapters/malloc/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdalign.h>
#include <string.h>

_Atomic(const tt_allocator *) tt_next_found;
alignas(max_align_t) char tt_early_blocks[TT_EARLY_BYTES];

static void *early_malloc(size_t size)
{
    enum { GRAIN = alignof(max_align_t) };
    static atomic_size_t used;
    if (size >= TT_EARLY_BYTES)
        return NULL;
    size_t rounded = (size / GRAIN + 1) * GRAIN, at = atomic_fetch_add(&used, rounded);
    return at + rounded <= TT_EARLY_BYTES ? tt_early_blocks + at : NULL;
}

static void *early_calloc(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : early_malloc(size);
}

void *tt_early_move(void *block, size_t size)
{
    void *moved = tt_next()->malloc(size);
    if (moved && block) { /* Its size is not kept, so this may copy its neighbours too. */
        size_t rest = (size_t)(tt_early_blocks + TT_EARLY_BYTES - (char *)block);
        memmove(moved, block, size < rest ? size : rest);
    }
    return moved;
}

static void early_free(void *block)
{
    (void)block;
}

#define FIND(function) (*(void **)&next.function = dlsym(RTLD_NEXT, #function))

/* There is only one thread, since starting another allocates. */
const tt_allocator *tt_next_find(void)
{
    /* Before glibc 2.34, dlsym allocates. */
    static const tt_allocator early = {
        .malloc = early_malloc, .calloc = early_calloc, .realloc = tt_early_move, .free = early_free};
    static tt_allocator next;
    int error = errno;
    tt_next_found = &early;
    FIND(malloc);
    FIND(calloc);
    FIND(realloc);
    FIND(free);
    FIND(posix_memalign);
    FIND(aligned_alloc);
    FIND(memalign);
    FIND(valloc);
    FIND(pvalloc);
    tt_next_found = &next;
    errno = error;
    return &next;
}

void *tt_next_own(const char *symbol)
{
    void *found = dlsym(RTLD_NEXT, symbol);
    if (!found) {
        while (dlerror()) /* The first call takes our error from the program's sight, and the second frees it. */
            continue;
        return NULL;
    }
    Dl_info its, allocator;
    bool is_own =
        dladdr(found, &its) && dladdr(dlsym(RTLD_NEXT, "malloc"), &allocator) && its.dli_fbase == allocator.dli_fbase;
    return is_own ? found : NULL;
}
