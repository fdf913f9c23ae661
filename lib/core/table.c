#include "core/table.h"
#include "core/rows.h"

tt_status tt_table_new(tt_table_env env, const tt_column *columns, size_t width, tt_row_source source, tt_table **out,
                       tt_error *err)
{
    *out = NULL;
    tt_table *table = malloc(sizeof *table);
    if (!table) {
        source.release(source.state);
        return tt_no_memory(err);
    }
    *table = (tt_table){.env = env,
                        .source = source,
                        .columns = calloc(width, sizeof *table->columns),
                        .cells = calloc(width, sizeof *table->cells),
                        .arrays = calloc(width, sizeof *table->arrays)};
    bool ok = table->columns && table->cells && table->arrays;
    for (; ok && table->width < width; table->width++) {
        tt_column *column = &table->columns[table->width];
        *column = columns[table->width];
        column->name = strdup(column->name);
        ok = column->name != NULL;
    }
    if (!ok) {
        tt_table_close(table);
        return tt_no_memory(err);
    }
    *out = table;
    return TT_OK;
}

size_t tt_table_width(const tt_table *table)
{
    return table->width;
}

const tt_column *tt_table_column(const tt_table *table, size_t column)
{
    return column < table->width ? &table->columns[column] : NULL;
}

size_t tt_table_find_column(const tt_table *table, const char *name)
{
    return tt_column_named(table, tt_cstr(name));
}

tt_status tt_table_next(tt_table *table, size_t *rows, tt_error *err)
{
    *rows = 0;
    table->total += table->rows;
    table->rows = table->text_bytes = 0;
    table->next = table->cells;
    if (table->ended)
        return TT_OK;
    for (size_t i = 0; i < table->width; i++) {
        memset(table->cells[i].valid, 0, sizeof table->cells[i].valid);
        table->cells[i].text.len = 0;
    }
    TT_TRY(table->source.fill(table->source.state, table, err));
    TT_NEED(!table->notes.failed, err);
    for (size_t i = 0; i < table->width; i++) {
        const tt_cells *cells = &table->cells[i];
        TT_NEED(!cells->text.failed, err);
        table->arrays[i] = table->columns[i].type == TT_TYPE_TEXT
                               ? (tt_array){cells->valid, tt_buf_view(&cells->text).at, cells->offsets}
                               : (tt_array){cells->valid, cells->ints, NULL};
    }
    table->ended = table->rows == 0;
    *rows = table->rows;
    return TT_OK;
}

tt_status tt_watch_rows(tt_table *table, tt_row_watcher watcher, tt_error *err)
{
    for (size_t rows = 1; rows;) {
        TT_TRY(tt_table_next(table, &rows, err));
        for (size_t row = 0; row < rows; row++)
            TT_NEED(watcher.see(watcher.context, table, row), err);
    }
    return TT_OK;
}

const tt_array *tt_table_array(const tt_table *table, size_t column)
{
    return column < table->width ? &table->arrays[column] : NULL;
}

const tt_note_info *tt_table_note_info(const tt_table *table, size_t index)
{
    while (table->inner)
        table = table->inner;
    return index < table->notes.len ? table->notes.at[index] : NULL;
}

const char *tt_table_note(const tt_table *table, size_t index)
{
    const tt_note_info *note = tt_table_note_info(table, index);
    return note ? note->text : NULL;
}

void tt_table_close(tt_table *table)
{
    while (table) {
        tt_table *inner = table->inner;
        table->source.release(table->source.state);
        for (size_t i = 0; i < table->width; i++) {
            free((char *)table->columns[i].name);
            free(table->cells[i].text.at);
        }
        free(table->columns);
        free(table->cells);
        free(table->arrays);
        tt_notes_free(&table->notes);
        free(table);
        table = inner;
    }
}
