/* A malloc that fails when it is told to. */
#ifndef TESTS_ALLOCATOR_H
#define TESTS_ALLOCATOR_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    bool armed, lasting; /* A lasting fault fails all that come after, too. */
    long failing;        /* Counted from 0; negative for none. */
    atomic_long made;
    void *stack[12]; /* Of the first that failed. */
    int depth;
} faults;

extern faults allocations;

#endif
