/* Walks the calling thread's stack, with no lock and, once its code has been seen, no system call. */
#ifndef TT_MALLOC_WALK_H
#define TT_MALLOC_WALK_H

#include <stddef.h>
#include <stdint.h>

/* A function's registers, as they are when the call that it is making returns. */
typedef struct {
    uintptr_t pc, sp, fp;
} tt_frame;

/* The caller of the function that this is written in. Asking for a frame's address gives it a frame pointer. */
#define TT_CALLER                                                                                                   \
    ((tt_frame){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *), \
                *(const uintptr_t *)__builtin_frame_address(0)})

/* An address within a call instruction, as the module's file has it. */
typedef struct {
    uintptr_t address;
    unsigned module;
} tt_call;

/* A hash of the calls from `start` outwards, at most `depth` of them. It does not depend on where modules are loaded.
 */
uint64_t tt_walk_hash(const tt_frame *start, size_t depth);
/* Stores those calls and their hash, and returns how many there are. */
size_t tt_walk_list(const tt_frame *start, size_t depth, tt_call *calls, uint64_t *hash);

#endif
