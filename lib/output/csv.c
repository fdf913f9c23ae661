/* RFC 4180, with \n for the line end. TSV differs only in its separator. */
#include "output/output.h"

/* Every byte a doubled quote; then two quotes, an apostrophe and a separator, which fit in TT_NUMBER_ROOM. */
enum { ROOM_PER_BYTE = 2 };

typedef struct {
    char separator;
    bool guard;
} dialect;

static bool is_signed_number(tt_str text)
{
    const char *end = text.at + text.len, *digits = text.at + 1, *at = tt_skip_digits(digits, end);
    bool point = at < end && *at == '.';
    if (point)
        at = tt_skip_digits(at + 1, end);
    if ((text.at[0] != '-' && text.at[0] != '+') || at - digits == point)
        return false;
    if (end - at < 2 || (*at != 'e' && *at != 'E'))
        return at == end;
    at += at[1] == '-' || at[1] == '+' ? 2 : 1;
    return at < end && tt_skip_digits(at, end) == end;
}

/* Text that merely looks guarded is guarded too, so that taking one apostrophe off always gives the original. */
static inline bool needs_guard(tt_str text)
{
    static const bool starts_formula[256] = {
        ['='] = true, ['+'] = true, ['-'] = true, ['@'] = true, ['\t'] = true, ['\r'] = true};
    size_t i = 0;
    while (i < text.len && text.at[i] == '\'')
        i++;
    return i < text.len && starts_formula[(unsigned char)text.at[i]] && !is_signed_number(text);
}

static bool needs_quotes(tt_str text, char separator)
{
    const char wanted[] = {separator, '"', '\n', '\r'};
    for (size_t i = 0; i < sizeof wanted; i++)
        if (memchr(text.at, wanted[i], text.len))
            return true;
    return false;
}

static inline char *format_text(char *to, tt_str text, dialect csv, bool suspect)
{
    bool quoted = suspect && needs_quotes(text, csv.separator);
    if (quoted)
        *to++ = '"';
    if (csv.guard && needs_guard(text))
        *to++ = '\'';
    if (!quoted)
        return tt_copy_str(to, text);
    const char *at = text.at, *end = at + text.len;
    for (const char *quote; (quote = memchr(at, '"', (size_t)(end - at))); at = quote + 1) {
        to = tt_copy_str(to, tt_str_between(at, quote + 1));
        *to++ = '"';
    }
    to = tt_copy_str(to, tt_str_between(at, end));
    *to++ = '"';
    return to;
}

static bool add_header(tt_output *out, dialect csv)
{
    for (size_t i = 0; i < out->table->width; i++) {
        tt_str name = tt_cstr(out->table->columns[i].name);
        char *to = tt_buf_room(&out->buf, name.len * ROOM_PER_BYTE + TT_NUMBER_ROOM);
        if (!to)
            return false;
        to = format_text(to, name, csv, true);
        *to++ = (char)(i + 1 < out->table->width ? csv.separator : '\n');
        tt_output_keep(out, to);
    }
    return true;
}

typedef struct {
    tt_array array;
    tt_type type;
    bool suspect; /* Some cell of the batch may need quotes. Few do, and one search of a column spares one a cell. */
} csv_column;

static bool add_batch(tt_output *out, csv_column *columns, dialect csv)
{
    char *to = tt_output_room(out, ROOM_PER_BYTE, 0);
    if (!to)
        return false;
    size_t rows = out->table->rows, width = out->table->width;
    for (size_t i = 0; i < width; i++) {
        tt_array array = out->table->arrays[i];
        tt_type type = out->table->columns[i].type;
        tt_str text = {array.values, type == TT_TYPE_TEXT ? (size_t)array.offsets[rows] : 0};
        columns[i] = (csv_column){array, type, needs_quotes(text, csv.separator)};
    }
    tt_time_formatter times = out->times; /* A local, which the stores through `to` cannot alias. */
    for (size_t row = 0; row < rows; row++) {
        const char *start = to;
        for (const csv_column *column = columns; column < columns + width; column++) {
            if (tt_array_has(&column->array, row))
                to = column->type == TT_TYPE_TEXT
                         ? format_text(to, tt_array_text(&column->array, row), csv, column->suspect)
                         : tt_format_value(to, &times, column->type, &column->array, row);
            *to++ = csv.separator;
        }
        if (--to == start) /* Readers skip a blank line. */
            to = tt_copy_str(to, TT_STR("\"\""));
        *to++ = '\n';
    }
    tt_output_keep(out, to);
    return true;
}

static tt_status add_rows(tt_output *out, csv_column *columns, dialect csv, tt_error *err)
{
    for (size_t rows;;) {
        TT_TRY(tt_output_next(out, &rows, err));
        if (!rows)
            return TT_OK;
        TT_NEED(add_batch(out, columns, csv), err);
    }
}

tt_status tt_write_csv(tt_output *out, tt_error *err)
{
    dialect csv = {out->opts.format == TT_FORMAT_TSV ? '\t' : ',', !out->opts.no_formula_guard};
    csv_column *columns = calloc(out->table->width, sizeof *columns);
    tt_status status = columns && add_header(out, csv) ? add_rows(out, columns, csv, err) : tt_no_memory(err);
    free(columns);
    return status;
}
