#include "allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unwind.h>

#include "base/vec.h"

/* Defining them here replaces them in every library too. */
#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *old, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);

faults allocations = {.failing = -1};
static _Thread_local bool spared;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *unused)
{
    (void)unused;
    allocations.stack[allocations.depth++] = (void *)_Unwind_GetIP(frame); // NOLINT(performance-no-int-to-ptr)
    return allocations.depth < (int)TT_COUNT(allocations.stack) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* A sanitizer allocates before it can check anything. */
__attribute__((no_sanitize_address)) static bool refuses(void)
{
    if (!allocations.armed || spared)
        return false;
    long number = allocations.made++;
    if (allocations.failing < 0 || number < allocations.failing ||
        (number > allocations.failing && !allocations.lasting))
        return false;
    if (number == allocations.failing) {
        allocations.depth = 0;
        _Unwind_Backtrace(note_frame, NULL); /* Unlike backtrace(), it loads no library. */
    }
    errno = ENOMEM;
    return true;
}

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *malloc(size_t size)
{
    return refuses() ? NULL : REAL(malloc)(size);
}

EXPORTED void *calloc(size_t count, size_t size) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    return refuses() ? NULL : REAL(calloc)(count, size);
}

EXPORTED void *realloc(void *old, size_t size) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    return refuses() ? NULL : REAL(realloc)(old, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return refuses() ? NULL : REAL(memalign)(alignment, size);
}

#ifdef __SANITIZE_ADDRESS__
/* ASan calls it in each new thread, and aborts if it fails. */
EXPORTED __attribute__((no_sanitize_address)) int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    int (*real)(pthread_t, pthread_attr_t *);
    spared = true;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int status = real(thread, attributes);
    spared = false;
    return status;
}
#endif

/* For a program that knows nothing of this: FAILING_ALLOCATION is a number, with "+" after it for a lasting fault. */
__attribute__((constructor(101))) static void arm(void)
{
    char *setting = getenv("FAILING_ALLOCATION");
    if (!setting)
        return;
    allocations.failing = strtol(setting, &setting, 10);
    allocations.lasting = *setting == '+';
    allocations.armed = true;
}

/* gcov writes its counts after this, and crashes without memory. */
__attribute__((destructor(101))) static void disarm(void)
{
    allocations.armed = false;
}
