/* An array of objects, one a line; JSON Lines is the same objects without the array. */
#include <math.h>

#include "base/json_text.h"
#include "output/output.h"

static char *format_cell(char *to, tt_output *out, size_t column, size_t row)
{
    const tt_array *array = &out->table->arrays[column];
    tt_type type = out->table->columns[column].type;
    if (!tt_array_has(array, row) || (type == TT_TYPE_REAL && !isfinite(((const double *)array->values)[row])))
        return tt_copy_str(to, TT_STR("null"));
    if (type == TT_TYPE_TEXT)
        return tt_format_json_string(to, tt_array_text(array, row));
    bool quoted = type == TT_TYPE_TIME && out->opts.time == TT_TIME_ISO;
    *to = '"';
    to = tt_format_value(to + quoted, &out->times, type, array, row);
    *to = '"';
    return to + quoted;
}

/* What stands before each column's value, such as `,"step":`. */
typedef struct {
    char *bytes;
    tt_str *of_column;
    size_t count, len;
} json_keys;

static bool format_keys(json_keys *keys, const tt_table *table)
{
    size_t room = 1;
    for (size_t i = 0; i < table->width; i++)
        room += strlen(table->columns[i].name) * TT_JSON_ROOM_PER_BYTE + sizeof ",\"\":";
    char *to = keys->bytes = malloc(room);
    keys->of_column = calloc(table->width + 1, sizeof *keys->of_column);
    if (!to || !keys->of_column)
        return false;
    keys->count = table->width;
    for (size_t i = 0; i < keys->count; i++) {
        char *start = to;
        *to++ = i ? ',' : '{';
        to = tt_format_json_string(to, tt_cstr(table->columns[i].name));
        *to++ = ':';
        keys->of_column[i] = tt_str_between(start, to);
    }
    keys->len = (size_t)(to - keys->bytes);
    return true;
}

static tt_status add_rows(tt_output *out, const json_keys *keys, tt_error *err)
{
    bool in_array = out->opts.format == TT_FORMAT_JSON, any = false;
    for (size_t rows;;) {
        TT_TRY(tt_output_next(out, &rows, err));
        if (!rows)
            break;
        char *to = tt_output_room(out, TT_JSON_ROOM_PER_BYTE, keys->len + sizeof ",\n}");
        TT_NEED(to, err);
        for (size_t row = 0; row < rows; row++, any = true) {
            if (in_array)
                to = tt_copy_str(to, any ? TT_STR(",\n") : TT_STR("[\n"));
            for (size_t i = 0; i < keys->count; i++)
                to = format_cell(tt_copy_str(to, keys->of_column[i]), out, i, row);
            to = tt_copy_str(to, in_array ? TT_STR("}") : TT_STR("}\n"));
        }
        tt_output_keep(out, to);
    }
    if (in_array)
        tt_buf_str(&out->buf, any ? TT_STR("\n]\n") : TT_STR("[]\n"));
    return TT_OK;
}

tt_status tt_write_json(tt_output *out, tt_error *err)
{
    json_keys keys;
    tt_status status = format_keys(&keys, out->table) ? add_rows(out, &keys, err) : tt_no_memory(err);
    free(keys.bytes);
    free(keys.of_column);
    return status;
}
