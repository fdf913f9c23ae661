/* Rows that are found by a key while they add up, and sorted once at the end. */
#ifndef TT_GPU_ROWS_H
#define TT_GPU_ROWS_H

#include "core/trace.h"

/* Every row begins with one. */
typedef struct {
    uint32_t session;
    uint32_t name, part; /* A device and a stream, say, or a kernel and its call. */
    int64_t total;       /* Rows with more of it come first. */
} tt_gpu_row;

/* Set `size` to that of a row, and zero the rest. */
typedef struct {
    size_t size, count;
    TT_VEC(char) bytes;
    tt_map index;
} tt_gpu_rows;

/* A new row is zero but for its key, and moves the others. NULL when memory runs out. */
void *tt_gpu_find_row(tt_gpu_rows *rows, uint32_t session, uint32_t name, uint32_t part);
/* By session, total and then name, with `part` as a string too if `part_is_text`. No row can be found after this. */
void tt_gpu_sort_rows(tt_gpu_rows *rows, const tt_trace *trace, bool part_is_text);
void tt_gpu_rows_free(tt_gpu_rows *rows);

static inline void *tt_gpu_row_at(const tt_gpu_rows *rows, size_t index)
{
    return rows->bytes.at + index * rows->size;
}

/* Amounts that are not negative. A trace can claim lengths whose sum does not fit. */
static inline void tt_gpu_add(int64_t *sum, int64_t more)
{
    *sum = more > INT64_MAX - *sum ? INT64_MAX : *sum + more;
}

#endif
