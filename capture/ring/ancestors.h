/* The processes that this one descends from. */
#ifndef TT_RING_ANCESTORS_H
#define TT_RING_ANCESTORS_H

#include <stdint.h>

enum { TT_MOST_ANCESTORS = 16 };

/* The parent first, and zeros after the last that can be told. */
typedef struct {
    int32_t at[TT_MOST_ANCESTORS];
} tt_ancestors;

tt_ancestors tt_ancestors_read(void);
/* 0 if it cannot be told. */
int32_t tt_parent_of(int32_t pid);

#endif
