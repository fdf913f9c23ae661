/* The allocation functions that the program calls in place of libc's. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#include <tracetool/adapter.h>

#include "adapters/malloc/modules.h"
#include "adapters/malloc/next.h"
#include "adapters/malloc/sites.h"

#define HOT static inline __attribute__((always_inline))

/* C23's, which older headers lack. */
TT_API void free_sized(void *block, size_t size);
TT_API void free_aligned_sized(void *block, size_t alignment, size_t size);

/* The thread is in a hook. Calls from there are our own, or the steps of an allocator that builds one function on
 * another. Any other model of thread-local storage may allocate. */
static _Thread_local volatile bool busy __attribute__((tls_model("initial-exec")));

static size_t (*usable_size)(void *block);

HOT bool enter(void)
{
    if (busy || !tt_capturing())
        return false;
    busy = true;
    return true;
}

static __attribute__((noinline)) void record(const tt_frame *caller, const void *block, size_t size)
{
    if (block)
        tt_mem_alloc(tt_site_of(caller, size), (uintptr_t)block, size);
    else if (size)
        tt_mem_failed(tt_site_of(caller, size), size < INT64_MAX ? size : INT64_MAX, NULL, 0);
}

HOT void *leave(bool entered, const tt_frame *caller, void *block, size_t size)
{
    if (entered) {
        record(caller, block, size);
        busy = false;
    }
    return block;
}

/* Saturates, and so gives a size that every allocator refuses. */
HOT size_t product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

TT_API void *malloc(size_t size)
{
    bool entered = enter();
    void *block = tt_next()->malloc(size);
    return leave(entered, &TT_CALLER, block, size);
}

TT_API void *calloc(size_t nmemb, size_t size)
{
    bool entered = enter();
    void *block = tt_next()->calloc(nmemb, size);
    return leave(entered, &TT_CALLER, block, product(nmemb, size));
}

TT_API int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    bool entered = enter();
    int error = tt_next()->posix_memalign(memptr, alignment, size);
    leave(entered, &TT_CALLER, error ? NULL : *memptr, error == EINVAL ? 0 : size);
    return error;
}

TT_API void *aligned_alloc(size_t alignment, size_t size)
{
    bool entered = enter();
    void *block = tt_next()->aligned_alloc(alignment, size);
    return leave(entered, &TT_CALLER, block, !block && errno == EINVAL ? 0 : size);
}

TT_API void *memalign(size_t alignment, size_t size)
{
    bool entered = enter();
    void *block = tt_next()->memalign(alignment, size);
    return leave(entered, &TT_CALLER, block, !block && errno == EINVAL ? 0 : size);
}

TT_API void *valloc(size_t size)
{
    bool entered = enter();
    void *block = tt_next()->valloc(size);
    return leave(entered, &TT_CALLER, block, size);
}

TT_API void *pvalloc(size_t size)
{
    bool entered = enter();
    void *block = tt_next()->pvalloc(size);
    return leave(entered, &TT_CALLER, block, size);
}

static void *resize(const tt_frame *caller, void *old, size_t size)
{
    if (tt_is_early(old))
        return tt_early_move(old, size);
    bool entered = enter();
    /* Beforehand, since another thread may be given the address at once. If that proves wrong, it is undone. */
    if (entered && old)
        tt_mem_free(tt_site_unknown(), (uintptr_t)old);
    void *block = tt_next()->realloc(old, size);
    if (entered && old && !block && size)
        record(caller, old, usable_size ? usable_size(old) : 0);
    return leave(entered, caller, block, size);
}

TT_API void *realloc(void *ptr, size_t size)
{
    return resize(&TT_CALLER, ptr, size);
}

TT_API void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    if (product(nmemb, size) != SIZE_MAX)
        return resize(&TT_CALLER, ptr, nmemb * size);
    errno = ENOMEM;
    return leave(enter(), &TT_CALLER, NULL, SIZE_MAX);
}

HOT void release(void *block)
{
    if (!block || tt_is_early(block))
        return;
    tt_modules_see_free(block);
    bool entered = enter();
    if (entered)
        tt_mem_free(tt_site_unknown(), (uintptr_t)block);
    tt_next()->free(block);
    if (entered)
        busy = false;
}

TT_API void free(void *ptr)
{
    release(ptr);
}

TT_API void free_sized(void *block, size_t size)
{
    (void)size;
    release(block);
}

TT_API void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    release(block);
}

/* Whether the loader finds another malloc before ours. A program at a fixed address may have a stub of that name, which
 * only leads here. */
static bool is_hidden(void)
{
    Dl_info first, ours;
    const ElfW(Sym) *symbol = NULL;
    return dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &first, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF && dladdr(&usable_size, &ours) && first.dli_fbase != ours.dli_fbase;
}

__attribute__((constructor)) static void on_load(void)
{
    int error = errno;
    busy = true;
    *(void **)&usable_size = tt_next_own("malloc_usable_size");
    tt_sites_configure();
    if (tt_capturing() && is_hidden())
        tt_notice("malloc", "the program has a malloc of its own, whose blocks may not be recorded");
    else if (tt_capturing() && tt_next_own("_Znwm"))
        tt_notice("malloc", "the program's allocator has its own operator new, whose blocks may not be recorded");
    busy = false;
    errno = error;
}
