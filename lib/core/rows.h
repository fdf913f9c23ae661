/* Reading a table row by row, for what is built on tables. */
#ifndef TT_CORE_ROWS_H
#define TT_CORE_ROWS_H

#include "core/table.h"

typedef struct {
    bool (*see)(void *context, const tt_table *table, size_t row); /* False when memory runs out. */
    void *context;
} tt_row_watcher;

/* Shows the watcher the rest of the table. */
tt_status tt_watch_rows(tt_table *table, tt_row_watcher watcher, tt_error *err);

/* To people. */
static inline bool tt_column_is_shown(const tt_table *table, size_t column)
{
    return table->columns[column].hint != TT_HINT_REDUNDANT || table->width == 1;
}

/* The table's width if it has no such column. */
static inline size_t tt_column_named(const tt_table *table, tt_str name)
{
    size_t column = 0;
    while (column < table->width && !tt_str_equal(tt_cstr(table->columns[column].name), name))
        column++;
    return column;
}

static inline bool tt_cell_has(const tt_table *table, size_t column, size_t row)
{
    return tt_array_has(&table->arrays[column], row);
}

static inline int64_t tt_cell_int(const tt_table *table, size_t column, size_t row)
{
    return ((const int64_t *)table->arrays[column].values)[row];
}

static inline tt_str tt_cell_text(const tt_table *table, size_t column, size_t row)
{
    return tt_array_text(&table->arrays[column], row);
}

#endif
