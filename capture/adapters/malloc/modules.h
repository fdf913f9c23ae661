/* The program and its libraries, as far as stacks have passed through them. Nothing here takes a lock of its own. */
#ifndef TT_MALLOC_MODULES_H
#define TT_MALLOC_MODULES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "adapters/malloc/hash.h"

enum { TT_MAX_MODULES = 4096, TT_WATCH_BITS = 14 };

typedef struct {
    uintptr_t bias;             /* An address less this is the one in the file. */
    uint64_t hash;              /* A hash of `description`. */
    char *description;          /* The module's identity and path, as the log has them. */
    const uint8_t *frame_index; /* The module's .eh_frame_hdr, or NULL. */
} tt_module;

extern tt_module tt_modules[TT_MAX_MODULES];
/* Counts unloadings. What was learnt about an address under another count may be wrong now. */
extern _Atomic uint64_t tt_modules_epoch;
extern _Atomic uint8_t tt_modules_watched[1 << TT_WATCH_BITS];

/* The index of the module with this code, which must be on the calling thread's stack; or -1. Keeps errno. */
int tt_module_at(uintptr_t pc);

void tt_modules_drop(const void *block);

static inline _Atomic uint8_t *tt_modules_watch(const void *block)
{
    return &tt_modules_watched[tt_scatter((uintptr_t)block) >> (64 - TT_WATCH_BITS)];
}

/* The loader frees its record of a library as it unloads it, before another can take the address. Watching for that
 * also catches the unloadings that do not pass through dlclose, such as libc's own. */
static inline void tt_modules_see_free(const void *block)
{
    if (__builtin_expect(atomic_load_explicit(tt_modules_watch(block), memory_order_relaxed), 0))
        tt_modules_drop(block);
}

#endif
