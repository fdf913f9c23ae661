/* An allocator to preload. Its blocks would upset libc's, it builds its functions on one another, and it allocates
 * before the adapter's constructor and after its destructor. */
#include <errno.h>
#include <malloc.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static alignas(4096) char arena[1 << 28];
static atomic_size_t used;

void *memalign(size_t alignment, size_t size)
{
    size_t at = size < sizeof arena ? atomic_fetch_add(&used, size + 2 * alignment) : sizeof arena;
    if (at + 2 * alignment >= sizeof arena || size > sizeof arena - at - 2 * alignment) {
        errno = ENOMEM;
        return NULL;
    }
    char *block = arena + ((at + 2 * alignment) & ~(alignment - 1));
    memcpy(block - sizeof size, &size, sizeof size);
    return block;
}

void free(void *ptr)
{
    if (ptr && (uintptr_t)ptr - (uintptr_t)arena > sizeof arena)
        abort();
}

void *malloc(size_t size)
{
    return memalign(16, size);
}

void *calloc(size_t nmemb, size_t size)
{
    return malloc(nmemb * size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
}

void *realloc(void *ptr, size_t size)
{
    void *moved = size ? malloc(size) : NULL;
    size_t old = ptr ? ((size_t *)ptr)[-1] : 0;
    if (moved && ptr)
        memcpy(moved, ptr, old < size ? old : size);
    if (moved || !size)
        free(ptr);
    return moved;
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return (*memptr = memalign(alignment, size)) ? 0 : ENOMEM;
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

void *valloc(size_t size)
{
    return memalign(4096, size);
}

void *pvalloc(size_t size)
{
    return valloc(size);
}

void *operator_new(size_t size) __asm__("_Znwm");

void *operator_new(size_t size)
{
    return malloc(size);
}

__attribute__((constructor, destructor)) static void at_either_end(void)
{
    free(strdup("edge"));
}
