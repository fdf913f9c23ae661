#include "pool.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

static size_t aligned(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void pool_init(pool *p, const char *name, size_t bytes)
{
    *p = (pool){.name = tt_define_allocator(name, "cpu"), .arena = aligned_alloc(ALIGNMENT, aligned(bytes))};
    if (!p->arena)
        err(1, "%s", name);
    p->chunks[p->count++] = (tt_chunk){.address = (uintptr_t)p->arena, .size = aligned(bytes), .allocator = p->name};
}

void pool_destroy(pool *p)
{
    free(p->arena);
}

static void split(pool *p, size_t i, size_t bytes)
{
    tt_chunk *chunk = &p->chunks[i];
    memmove(chunk + 1, chunk, (p->count++ - i) * sizeof *chunk);
    chunk[0].size = bytes;
    chunk[1].address += bytes;
    chunk[1].size -= bytes;
}

/* Next fit: the search goes on from where the last one ended. */
void *pool_alloc(pool *p, size_t bytes)
{
    bytes = aligned(bytes);
    for (size_t tried = 0; tried < p->count; tried++) {
        size_t i = (p->next + tried) % p->count;
        tt_chunk *chunk = &p->chunks[i];
        if (chunk->in_use || chunk->size < bytes)
            continue;
        if (chunk->size > bytes && p->count < MAX_CHUNKS)
            split(p, i, bytes);
        chunk->in_use = true;
        p->next = i + 1;
        tt_mem_alloc(p->name, chunk->address, chunk->size);
        return p->arena + (chunk->address - (uintptr_t)p->arena);
    }
    tt_mem_failed(p->name, bytes, p->chunks, p->count);
    return NULL;
}

void pool_free(pool *p, void *block)
{
    tt_mem_free(p->name, (uintptr_t)block);
    for (size_t i = 0; i < p->count; i++)
        if (p->chunks[i].address == (uintptr_t)block)
            p->chunks[i].in_use = false;
}

void pool_merge(pool *p)
{
    size_t last = 0;
    for (size_t i = 1; i < p->count; i++) {
        if (p->chunks[last].in_use || p->chunks[i].in_use)
            p->chunks[++last] = p->chunks[i];
        else
            p->chunks[last].size += p->chunks[i].size;
    }
    p->count = last + 1;
    p->next = 0;
}
