/* A table's rows in another order. */
#ifndef TT_OUTPUT_SORT_H
#define TT_OUTPUT_SORT_H

#include "core/table.h"

typedef struct {
    size_t column;
    bool descending;
} tt_pick;

typedef TT_VEC(tt_pick) tt_picks;

/* A view of `table`: the first `top` rows in the order of `keys`, with the columns in `shown`. */
typedef struct {
    tt_table *table;
    tt_picks shown, keys;
    uint64_t top;
} tt_shape;

typedef struct tt_sorted tt_sorted;

/* Reads and sorts the whole table. `shape` must outlive `*out`, which is to be freed whatever the outcome. */
tt_status tt_sorted_new(const tt_shape *shape, tt_sorted **out, tt_error *err);
/* Adds the next rows to `view`, until it is full or has `rows`. */
tt_status tt_sorted_fill(tt_sorted *sorted, tt_table *view, size_t rows, tt_error *err);
void tt_sorted_free(tt_sorted *sorted); /* Accepts NULL. */

#endif
