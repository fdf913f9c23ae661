/* A GitHub-flavoured table, in which no name can turn into markup. */
#include "output/output.h"
#include "util/text.h"

static void add_text(tt_buf *buf, tt_str text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.at[i];
        if (byte < ' ' || byte == 0x7f) {
            tt_buf_printf(buf, "&#%u;", byte);
            continue;
        }
        /* Inside a word, as in duration_ns, an underscore means nothing. */
        bool inside =
            i > 0 && i + 1 < text.len && tt_is_alphanumeric(text.at[i - 1]) && tt_is_alphanumeric(text.at[i + 1]);
        if (byte == '_' ? !inside : strchr("\\`*[]<>|&~$", byte) != NULL)
            tt_buf_byte(buf, '\\');
        tt_buf_byte(buf, byte);
    }
}

static void add_header(tt_buf *buf, const tt_table *table)
{
    for (size_t i = 0; i < table->width; i++) {
        tt_buf_str(buf, i ? TT_STR(" | ") : TT_STR("| "));
        add_text(buf, tt_cstr(table->columns[i].name));
    }
    tt_buf_str(buf, TT_STR(" |\n|"));
    for (size_t i = 0; i < table->width; i++)
        tt_buf_str(buf, table->columns[i].type == TT_TYPE_TEXT ? TT_STR(" --- |") : TT_STR(" ---: |"));
    tt_buf_byte(buf, '\n');
}

static void add_row(tt_output *out, size_t row)
{
    for (size_t i = 0; i < out->table->width; i++) {
        const tt_array *array = &out->table->arrays[i];
        tt_type type = out->table->columns[i].type;
        char number[TT_NUMBER_ROOM];
        tt_buf_str(&out->buf, i ? TT_STR(" | ") : TT_STR("| "));
        if (type == TT_TYPE_TEXT)
            add_text(&out->buf, tt_array_text(array, row));
        else if (tt_array_has(array, row))
            tt_buf_str(&out->buf, tt_str_between(number, tt_format_value(number, &out->times, type, array, row)));
    }
    tt_buf_str(&out->buf, TT_STR(" |\n"));
}

tt_status tt_write_markdown(tt_output *out, tt_error *err)
{
    add_header(&out->buf, out->table);
    for (size_t rows;;) {
        TT_TRY(tt_output_next(out, &rows, err));
        if (!rows)
            return TT_OK;
        for (size_t row = 0; row < rows; row++)
            add_row(out, row);
    }
}
