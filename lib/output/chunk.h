/* Many of a table's batches as one, for readers that want long columns. */
#ifndef TT_OUTPUT_CHUNK_H
#define TT_OUTPUT_CHUNK_H

#include "core/table.h"

/* In Arrow's layout. */
typedef struct {
    tt_buf valid, values, offsets;
    size_t missing;
} tt_chunk_column;

/* Appends batches to `columns`, which are empty, until there are `wanted` rows, much text, or no more. Unless `time` is
 * TT_TIME_ISO, times become plain numbers in that style. */
tt_status tt_read_chunk(tt_table *table, size_t wanted, tt_time_style time, tt_chunk_column *columns, size_t *rows,
                        tt_error *err);
void tt_chunk_column_free(tt_chunk_column *column);

#endif
