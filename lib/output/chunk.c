#include "output/chunk.h"

enum { MOST_TEXT = 32 << 20 };

static void append_bits(tt_chunk_column *to, size_t before, const uint8_t *bits, size_t count)
{
    size_t bytes = (count + 7) / 8, shift = before % 8, present = 0;
    uint8_t *room = (uint8_t *)tt_buf_room(&to->valid, bytes + 1);
    if (!room)
        return;
    if (shift)
        room--; /* The last byte is partly filled. */
    for (size_t i = 0, carry = shift ? room[0] : 0; i <= bytes; i++) {
        size_t byte = i < bytes ? bits[i] : 0;
        if (i == count / 8)
            byte &= (1u << count % 8) - 1;
        present += (size_t)__builtin_popcount((unsigned)byte);
        carry |= byte << shift;
        room[i] = (uint8_t)carry;
        carry >>= 8;
    }
    to->valid.len = (before + count + 7) / 8;
    to->missing += count - present;
}

static void append_text(tt_chunk_column *to, const tt_array *array, size_t rows)
{
    int32_t base = (int32_t)to->values.len;
    if (!to->offsets.len)
        tt_buf_add(&to->offsets, &base, sizeof base);
    int32_t *ends = (int32_t *)(void *)tt_buf_room(&to->offsets, rows * sizeof *ends);
    for (size_t i = 0; ends && i < rows; i++)
        ends[i] = base + array->offsets[i + 1];
    to->offsets.len += ends ? rows * sizeof *ends : 0;
    tt_buf_add(&to->values, array->values, (size_t)array->offsets[rows]);
}

static void append_numbers(tt_chunk_column *to, const tt_array *array, size_t rows, int64_t origin)
{
    tt_buf_add(&to->values, array->values, rows * sizeof origin);
    for (size_t i = 0; origin && !to->values.failed && i < rows; i++)
        ((uint64_t *)(void *)(to->values.at + to->values.len) - rows)[i] -= (uint64_t)origin;
}

tt_status tt_read_chunk(tt_table *table, size_t wanted, tt_time_style time, tt_chunk_column *columns, size_t *rows,
                        tt_error *err)
{
    *rows = 0;
    for (size_t text = 0, count = 1; *rows < wanted && text < MOST_TEXT && count; *rows += count) {
        TT_TRY(tt_table_next(table, &count, err));
        for (size_t i = 0; i < table->width && count; i++) {
            tt_chunk_column *to = &columns[i];
            tt_type type = table->columns[i].type;
            append_bits(to, *rows, table->arrays[i].valid, count);
            if (type == TT_TYPE_TEXT)
                append_text(to, &table->arrays[i], count);
            else
                append_numbers(to, &table->arrays[i], count,
                               type == TT_TYPE_TIME && time == TT_TIME_REL ? table->env.first_time : 0);
            TT_NEED(!to->valid.failed && !to->values.failed && !to->offsets.failed, err);
            text = TT_MAX(text, type == TT_TYPE_TEXT ? to->values.len : 0);
        }
    }
    return TT_OK;
}

void tt_chunk_column_free(tt_chunk_column *column)
{
    free(column->valid.at);
    free(column->values.at);
    free(column->offsets.at);
}
