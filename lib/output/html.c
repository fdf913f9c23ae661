/* A table as HTML, with the terminal's units and with bars: a page of its own, or a fragment for a notebook. */
#include "output/html.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "output/output.h"

extern const char tt_document_css[], tt_table_css[], tt_table_js[];

enum { LONGEST_IN_REPORT = 400 };

/* A listing's bars go by their column's greatest value, so their widths are filled in at the end. */
typedef struct {
    size_t offset, column;
    double size;
} open_bar;

typedef struct {
    tt_output *out;
    size_t most_bytes; /* 0: no limit, and the text is written as it is made. */
    tt_row_watcher watcher;
    bool is_listing, is_cut;
    TT_VEC(open_bar) bars;
    TT_VEC(double) greatest;
} writer;

static bool is_named(const tt_column *column, const char *name)
{
    return strcmp(column->name, name) == 0;
}

static const char *class_of(const tt_column *column)
{
    if (column->type != TT_TYPE_TEXT || column->hint == TT_HINT_FIGURES)
        return "";
    return column->hint == TT_HINT_PROSE || is_named(column, "evidence") ? " class=\"text prose\""
           : is_named(column, "code")                                    ? " class=\"text code\""
                                                                         : " class=\"text\"";
}

static double value_of(const tt_table *table, size_t column, size_t row)
{
    const void *values = table->arrays[column].values;
    switch (table->columns[column].type) {
    case TT_TYPE_REAL:
        return ((const double *)values)[row];
    case TT_TYPE_UINT:
        return (double)((const uint64_t *)values)[row];
    default:
        return (double)((const int64_t *)values)[row];
    }
}

/* Always as long as "000.0". */
static void format_width(char *to, double share)
{
    unsigned tenths = share > 0 ? (unsigned)lround(fmin(share, 1) * 1000) : 0;
    memcpy(to, tt_digit_pairs[tenths / 100], 2);
    to[2] = (char)('0' + tenths / 10 % 10);
    to[4] = (char)('0' + tenths % 10);
}

static void add_bar(writer *w, size_t index, double value)
{
    tt_buf *buf = &w->out->buf;
    const tt_column *column = &w->out->table->columns[index];
    bool is_percent =
        (column->hint == TT_HINT_PERCENT || strstr(column->name, "percent") || strchr(column->name, '%')) &&
        !is_named(column, "cum_percent");
    bool is_amount = w->is_listing && (column->hint == TT_HINT_DURATION || column->hint == TT_HINT_BYTES);
    if (!is_percent && !is_amount && column->hint != TT_HINT_FRACTION)
        return;
    tt_buf_printf(buf, " class=\"bar%s\" style=\"--bar:000.0%%\"",
                  value < 0                       ? " less"
                  : column->hint == TT_HINT_BYTES ? " bytes"
                                                  : "");
    if (buf->failed)
        return;
    size_t offset = buf->len - strlen("000.0%\"");
    if (is_amount) {
        w->greatest.at[index] = fmax(w->greatest.at[index], fabs(value));
        buf->failed |= !TT_PUSH(w->bars, (open_bar){offset, index, fabs(value)});
    } else {
        format_width(buf->at + offset, is_percent ? value / 100 : value);
    }
}

static void add_number(writer *w, size_t index, size_t row, const int64_t **first_milestone)
{
    tt_output *out = w->out;
    const tt_column *column = &out->table->columns[index];
    const tt_array *array = &out->table->arrays[index];
    const int64_t *value = (const int64_t *)array->values + row;
    char exact[TT_NUMBER_ROOM], shown[TT_NUMBER_ROOM];
    bool is_offset = column->hint == TT_HINT_MILESTONE && *first_milestone;
    tt_str text = tt_str_between(shown, is_offset ? tt_format_offset(shown, *value, **first_milestone)
                                                  : tt_format_cell(shown, out, index, row));
    if (column->hint == TT_HINT_MILESTONE && !is_offset)
        *first_milestone = value;
    add_bar(w, index, value_of(out->table, index, row));
    /* Rounding must not lose the value, nor change the order of a sort. */
    tt_str whole = tt_str_between(exact, tt_format_value(exact, &out->times, column->type, array, row));
    if (!tt_str_equal(whole, text))
        tt_buf_printf(&out->buf, " title=\"%.*s\"", (int)whole.len, whole.at);
    tt_buf_byte(&out->buf, '>');
    tt_buf_str(&out->buf, text);
}

static void add_row(writer *w, size_t row)
{
    const tt_table *table = w->out->table;
    tt_buf *buf = &w->out->buf;
    const int64_t *first_milestone = NULL;
    bool names_file = w->is_listing && is_named(table->columns, "line") && !tt_array_has(table->arrays, row);
    tt_markup(buf, names_file ? "<tr class=\"file\">" : "<tr>");
    for (size_t i = 0; i < table->width; i++) {
        if (!tt_column_is_shown(table, i))
            continue;
        tt_markup(buf, "<td");
        if (table->columns[i].type == TT_TYPE_TEXT) {
            tt_buf_printf(buf, "%s>", class_of(&table->columns[i]));
            bool is_whole = !w->most_bytes || table->columns[i].hint == TT_HINT_PROSE;
            tt_markup_short(buf, tt_array_text(&table->arrays[i], row), is_whole ? SIZE_MAX : LONGEST_IN_REPORT);
        } else if (tt_array_has(&table->arrays[i], row)) {
            add_number(w, i, row, &first_milestone);
        } else {
            tt_buf_byte(buf, '>');
        }
        tt_markup(buf, "</td>");
    }
    tt_markup(buf, "</tr>\n");
}

static void add_header(writer *w)
{
    const tt_table *table = w->out->table;
    tt_buf *buf = &w->out->buf;
    for (size_t i = 0; i < table->width; i++)
        w->is_listing |= is_named(&table->columns[i], "code") || is_named(&table->columns[i], "net");
    /* A notebook would typeset what lies between two dollar signs. */
    tt_buf_printf(buf, "<div class=\"tt-table%s tex2jax_ignore mathjax_ignore\">", w->is_listing ? " listing" : "");
    if (w->out->opts.brief)
        tt_buf_printf(buf, "<style>%s</style>", tt_table_css);
    tt_markup(buf, "<table>\n<thead><tr>");
    for (size_t i = 0; i < table->width; i++) {
        if (!tt_column_is_shown(table, i))
            continue;
        tt_buf_printf(buf, "<th%s>", class_of(&table->columns[i]));
        tt_markup_text(buf, tt_cstr(table->columns[i].name));
        tt_markup(buf, "</th>");
    }
    tt_markup(buf, "</tr></thead>\n<tbody>\n");
}

static tt_status add_rows(writer *w, tt_error *err)
{
    tt_output *out = w->out;
    TT_NEED(TT_EXTEND(w->greatest, out->table->width + 1), err);
    size_t start = out->buf.len;
    add_header(w);
    for (size_t rows = 1; rows;) {
        TT_TRY(w->is_listing || w->most_bytes ? tt_table_next(out->table, &rows, err)
                                              : tt_output_next(out, &rows, err));
        for (size_t row = 0; row < rows; row++) {
            TT_NEED(!w->watcher.see || w->watcher.see(w->watcher.context, out->table, row), err);
            w->is_cut = w->most_bytes && out->buf.len - start > w->most_bytes;
            if (!w->is_cut)
                add_row(w, row);
        }
    }
    tt_markup(&out->buf, "</tbody></table></div>\n");
    TT_NEED(!out->buf.failed, err);
    for (const open_bar *bar = w->bars.at; bar < TT_END(w->bars); bar++)
        format_width(out->buf.at + bar->offset, bar->size / fmax(w->greatest.at[bar->column], 1));
    return TT_OK;
}

static tt_status add_table(writer *w, tt_error *err)
{
    tt_status status = add_rows(w, err);
    free(w->bars.at);
    free(w->greatest.at);
    return status;
}

tt_status tt_html_table(tt_buf *buf, tt_table *table, size_t most_bytes, tt_row_watcher watcher, bool *is_cut,
                        tt_error *err)
{
    tt_output out = {.table = table,
                     .times = tt_time_formatter_new(TT_TIME_ISO, table->env.first_time, table->env.time_digits),
                     .buf = *buf};
    writer w = {.out = &out, .most_bytes = most_bytes, .watcher = watcher};
    tt_status status = add_table(&w, err);
    *buf = out.buf;
    *is_cut = w.is_cut;
    return status;
}

void tt_html_note(tt_buf *buf, const char *note)
{
    tt_markup(buf, "<p class=\"note\">");
    tt_markup_short(buf, tt_cstr(note), 4 * LONGEST_IN_REPORT);
    tt_markup(buf, "</p>\n");
}

void tt_html_begin(tt_buf *buf, tt_str title, const char *const *styles)
{
    tt_markup(buf, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>");
    tt_markup_text(buf, title);
    tt_buf_printf(buf, "</title>\n<style>\n%s%s", tt_document_css, tt_table_css);
    for (; *styles; styles++)
        tt_markup(buf, *styles);
    tt_markup(buf, "</style>\n</head>\n<body>\n");
}

void tt_html_end(tt_buf *buf, const char *script)
{
    tt_buf_printf(buf, "<script>\n%s%s</script>\n</body>\n</html>\n", tt_table_js, script ? script : "");
}

static void add_footer(tt_buf *buf, const tt_table *table)
{
    tt_buf_printf(buf, "<p class=\"note\">%" PRIu64 " row%s.", table->total, tt_plural(table->total));
    size_t hidden = 0;
    for (size_t i = 0; i < table->width; i++) {
        if (tt_column_is_shown(table, i))
            continue;
        tt_markup(buf, hidden++ ? ", " : " Not shown: ");
        tt_markup_text(buf, tt_cstr(table->columns[i].name));
    }
    tt_markup(buf, hidden ? ".</p>\n" : "</p>\n");
    const char *note;
    for (size_t i = 0; (note = tt_table_note(table, i)); i++)
        tt_html_note(buf, note);
}

tt_status tt_write_html(tt_output *out, tt_error *err)
{
    writer w = {.out = out};
    if (out->opts.brief)
        return add_table(&w, err);
    tt_html_begin(&out->buf, TT_STR("tracetool"), (const char *const[]){NULL});
    TT_TRY(add_table(&w, err));
    add_footer(&out->buf, out->table);
    tt_html_end(&out->buf, NULL);
    return TT_OK;
}
