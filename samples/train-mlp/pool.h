/* A fixed arena that reports its allocations, frees and failed requests. One thread at a time. */
#ifndef POOL_H
#define POOL_H

#include <tracetool/capture.h>

enum { MAX_CHUNKS = 64 };

typedef struct {
    tt_name name;
    char *arena;
    tt_chunk chunks[MAX_CHUNKS]; /* In order of address, so they are a memory map as they are. */
    size_t count, next;
} pool;

void pool_init(pool *p, const char *name, size_t bytes);
void pool_destroy(pool *p);

/* NULL if no free chunk is large enough. Freeing does not join chunks: pool_merge does, and may cure that. */
void *pool_alloc(pool *p, size_t bytes);
void pool_free(pool *p, void *block);
void pool_merge(pool *p);

#endif
