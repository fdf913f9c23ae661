/* Memory in huge pages, where the system has them. Touching megabytes 4 KiB at a time costs more than filling them. */
#ifndef TT_UTIL_LARGE_H
#define TT_UTIL_LARGE_H

#include <stdlib.h>
#include <sys/mman.h>

enum { TT_HUGE_PAGE = 2 << 20 };

/* As malloc, for memory that will mostly be used. */
static inline void *tt_alloc_large(size_t size)
{
    if (size < TT_HUGE_PAGE)
        return malloc(size);
    size = (size + TT_HUGE_PAGE - 1) / TT_HUGE_PAGE * TT_HUGE_PAGE;
    void *memory = aligned_alloc(TT_HUGE_PAGE, size);
    if (memory)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

#endif
