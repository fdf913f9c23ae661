/* The aligned table for people. It is laid out a page at a time, so memory is bounded. Columns only ever widen, and
 * when one does, the header is printed again. */
#include <inttypes.h>
#include <stdio.h>

#include "core/rows.h"
#include "output/cuts.h"
#include "output/glyph.h"
#include "output/output.h"

enum {
    PAGE_ROWS = 8192,
    PAGE_BYTES = 4 << 20,
    GAP = 2,
    INDENT = 4,          /* Of the further lines of a row that is too wide for one. */
    NARROWEST_TEXT = 20, /* Shorter than this, names can no longer be told apart. */
    WIDEST_TEXT = 256,   /* With no terminal, longer text sticks out: one huge name must not pad every row. */
    DAY_SIZE = sizeof "2018-03-29 " - 1,
};

typedef struct {
    size_t offset, len, width;
    bool dated;
} page_cell;

typedef struct {
    size_t index;        /* In the table. */
    size_t name_width;   /* Of the header. */
    size_t widest;       /* Of the other cells, but for dated ones. */
    size_t widest_dated; /* With the day. */
    size_t width;        /* As laid out. */
    bool text, starts_line;
    tt_cuts cuts; /* Of this page. */
} page_column;

typedef struct {
    tt_output *out;
    TT_VEC(page_column) columns;
    size_t aligned;          /* How many come first and are laid out. The rest are prose, which goes under its row. */
    TT_VEC(page_cell) cells; /* Row by row. */
    tt_buf text;
    uint64_t rows;
    char day[DAY_SIZE]; /* Of the first time. */
    bool many_days, day_left_out, has_offsets, folded;
    bool under_header;
    size_t blanks; /* Owed before the next thing on this line. None are left at its end. */
} page;

static bool choose_columns(page *p)
{
    const tt_table *table = p->out->table;
    for (size_t turn = 0; turn < 2 * table->width; turn++) {
        size_t i = turn < table->width ? turn : turn - table->width;
        bool is_prose = table->columns[i].hint == TT_HINT_PROSE;
        if (is_prose != (turn >= table->width))
            continue;
        p->aligned += !is_prose && tt_column_is_shown(table, i);
        page_column column = {.index = i,
                              .name_width = tt_shown_width(tt_cstr(table->columns[i].name)),
                              .text =
                                  table->columns[i].type == TT_TYPE_TEXT && table->columns[i].hint != TT_HINT_FIGURES};
        if (tt_column_is_shown(table, i) && !TT_PUSH(p->columns, column))
            return false;
    }
    return true;
}

char *tt_format_cell(char *to, tt_output *out, size_t column, size_t row)
{
    const tt_array *array = &out->table->arrays[column];
    tt_type type = out->table->columns[column].type;
    tt_hint hint = out->table->columns[column].hint;
    if (type == TT_TYPE_REAL)
        return tt_format_amount(to, ((const double *)array->values)[row], hint);
    uint64_t bits = ((const uint64_t *)array->values)[row];
    if (hint == TT_HINT_ADDRESS)
        return to + snprintf(to, TT_NUMBER_ROOM, "0x%" PRIx64, bits);
    if (hint == TT_HINT_DURATION || hint == TT_HINT_BYTES || hint == TT_HINT_FRACTION)
        return tt_format_amount(to, type == TT_TYPE_UINT ? (double)bits : (double)(int64_t)bits, hint);
    return tt_format_value(to, &out->times, type, array, row);
}

char *tt_format_offset(char *to, int64_t time, int64_t from)
{
    int64_t offset = (int64_t)((uint64_t)time - (uint64_t)from);
    *to = '+';
    return tt_format_amount(to + (offset >= 0), (double)offset, TT_HINT_DURATION);
}

static bool keep_cell(page *p, page_column *column, tt_str text, bool dated)
{
    page_cell cell = {p->text.len, text.len, tt_shown_width(text), dated};
    size_t *widest = dated ? &column->widest_dated : &column->widest;
    *widest = TT_MAX(*widest, cell.width);
    if (dated && !p->day[0])
        memcpy(p->day, text.at, DAY_SIZE);
    p->many_days |= dated && memcmp(p->day, text.at, DAY_SIZE) != 0;
    tt_buf_str(&p->text, text);
    return !p->text.failed && TT_PUSH(p->cells, cell);
}

static bool keep_row(page *p, size_t row)
{
    const int64_t *first_milestone = NULL;
    for (size_t i = 0; i < p->columns.len; i++) {
        page_column *column = &p->columns.at[i];
        const tt_column *about = &p->out->table->columns[column->index];
        const tt_array *array = &p->out->table->arrays[column->index];
        char number[TT_NUMBER_ROOM];
        tt_str text = TT_STR("");
        bool dated = false;
        if (about->type == TT_TYPE_TEXT) {
            text = tt_array_text(array, row);
        } else if (tt_array_has(array, row)) {
            const int64_t *value = (const int64_t *)array->values + row;
            bool milestone = about->hint == TT_HINT_MILESTONE, offset = milestone && first_milestone;
            text = tt_str_between(number, offset ? tt_format_offset(number, *value, *first_milestone)
                                                 : tt_format_cell(number, p->out, column->index, row));
            dated = !offset && about->type == TT_TYPE_TIME && p->out->opts.time == TT_TIME_ISO;
            p->has_offsets |= offset;
            if (milestone && !offset)
                first_milestone = value;
        }
        if (!keep_cell(p, column, text, dated))
            return false;
    }
    p->rows++;
    return true;
}

static size_t width_under(const page *p, const page_column *column, size_t text_limit)
{
    size_t dated = column->widest_dated - (column->widest_dated && !p->many_days ? DAY_SIZE : 0);
    size_t cells = column->text ? TT_MIN(column->widest, text_limit) : TT_MAX(column->widest, dated);
    return TT_MAX(cells, column->name_width);
}

/* Moves `*used` past a column, and says whether it has to start a new line. */
static bool advance(const page *p, size_t *used, size_t width)
{
    size_t limit = p->out->opts.terminal_width, end = *used ? *used + GAP + width : width;
    bool folds = limit && *used && end > limit;
    *used = folds ? INDENT + width : end;
    return folds;
}

static size_t folds_under(const page *p, size_t text_limit)
{
    size_t folds = 0, used = 0;
    for (size_t i = 0; i < p->aligned; i++)
        folds += advance(p, &used, width_under(p, &p->columns.at[i], text_limit));
    return folds;
}

/* A row takes as few lines as it can, and text is as long as that allows. Says whether the layout has changed. */
static bool lay_out(page *p)
{
    size_t limit = TT_MIN(p->out->opts.terminal_width, UINT16_MAX), used = 0;
    limit = limit ? TT_MAX(limit, NARROWEST_TEXT + INDENT) - INDENT : WIDEST_TEXT;
    for (size_t fewest = folds_under(p, NARROWEST_TEXT); folds_under(p, limit) > fewest;)
        limit--;
    p->folded = folds_under(p, limit) > 0 || p->aligned < p->columns.len;
    bool changed = false;
    for (size_t i = 0; i < p->aligned; i++) {
        page_column *column = &p->columns.at[i];
        size_t width = width_under(p, column, limit);
        changed |= width != column->width;
        column->width = width;
        column->starts_line = advance(p, &used, width);
    }
    return changed;
}

static bool is_cut(const page *p, const page_column *column, size_t width)
{
    return p->out->opts.terminal_width && column->text && width > column->width;
}

static bool cut_texts(page *p, size_t index)
{
    page_column *column = &p->columns.at[index];
    tt_cuts_free(&column->cuts);
    column->cuts = (tt_cuts){.limit = column->width};
    for (size_t i = index; i < p->cells.len; i += p->columns.len) {
        const page_cell *cell = &p->cells.at[i];
        if (is_cut(p, column, cell->width) &&
            !tt_cuts_add(&column->cuts, (tt_str){p->text.at + cell->offset, cell->len}))
            return false;
    }
    return tt_cuts_settle(&column->cuts);
}

static void end_line(page *p)
{
    tt_buf_byte(&p->out->buf, '\n');
    p->blanks = 0;
}

static void print_cell(page *p, const page_column *column, tt_str text, size_t width)
{
    if (column->starts_line)
        end_line(p);
    size_t slack = column->width - TT_MIN(width, column->width);
    if (column->starts_line)
        p->blanks += INDENT;
    else if (column != p->columns.at)
        p->blanks += GAP;
    if (!column->text)
        p->blanks += slack; /* Numbers are aligned to the right. */
    if (text.len) {
        for (; p->blanks; p->blanks--)
            tt_buf_byte(&p->out->buf, ' ');
        if (is_cut(p, column, width))
            tt_cuts_show(&column->cuts, &p->out->buf, text);
        else
            tt_show(&p->out->buf, text, width, width);
    }
    p->blanks += column->text ? slack : 0;
}

static void print_prose(page *p, tt_str text)
{
    size_t limit = p->out->opts.terminal_width, used = 0;
    for (size_t from = 0, to = 0; from < text.len; from = ++to) {
        while (to < text.len && text.at[to] != ' ')
            to++;
        tt_str word = {text.at + from, to - from};
        size_t width = tt_shown_width(word);
        if (!used || (limit && used + 1 + width > limit)) {
            end_line(p);
            used = INDENT - 1;
            tt_buf_printf(&p->out->buf, "%*s", (int)used, "");
        }
        tt_buf_byte(&p->out->buf, ' ');
        tt_show(&p->out->buf, word, width, width);
        used += 1 + width;
    }
}

static void print_header(page *p)
{
    size_t used = 0, rule = 0;
    for (size_t i = 0; i < p->aligned; i++) {
        const page_column *column = &p->columns.at[i];
        print_cell(p, column, tt_cstr(p->out->table->columns[column->index].name), column->name_width);
        advance(p, &used, column->width);
        rule = TT_MAX(rule, used);
    }
    end_line(p);
    for (; rule; rule--)
        tt_buf_str(&p->out->buf, TT_STR("─"));
    end_line(p);
    p->under_header = true;
}

static tt_status print_page(page *p, bool first, tt_error *err)
{
    if (lay_out(p)) {
        if (!first)
            end_line(p);
        print_header(p);
    }
    for (size_t i = 0; i < p->aligned; i++)
        TT_NEED(cut_texts(p, i), err);
    for (const page_cell *cell = p->cells.at; cell && cell < TT_END(p->cells);) {
        if (p->folded && !p->under_header)
            end_line(p);
        p->under_header = false;
        for (size_t i = 0; i < p->columns.len; i++, cell++) {
            size_t skip = cell->dated && !p->many_days ? DAY_SIZE : 0;
            tt_str text = {p->text.at + cell->offset + skip, cell->len - skip};
            if (i < p->aligned)
                print_cell(p, &p->columns.at[i], text, cell->width - skip);
            else
                print_prose(p, text);
            p->day_left_out |= skip > 0;
        }
        end_line(p);
        TT_TRY(tt_output_drain(p->out, err));
    }
    p->cells.len = p->text.len = 0;
    return TT_OK;
}

static void print_footer(page *p)
{
    tt_buf *buf = &p->out->buf;
    const tt_table *table = p->out->table;
    tt_buf_printf(buf, "\n%" PRIu64 " row%s.", p->rows, tt_plural(p->rows));
    if (p->day_left_out)
        tt_buf_printf(buf, " Times%s are on %.*s, in UTC.", p->many_days ? " with no date" : "", DAY_SIZE - 1, p->day);
    if (p->has_offsets)
        tt_buf_str(buf, TT_STR("\nOffsets count from the first time in their row."));
    size_t hidden = 0;
    for (size_t i = 0; i < table->width; i++) {
        if (tt_column_is_shown(table, i))
            continue;
        tt_buf_str(buf, hidden++ ? TT_STR(", ") : TT_STR(" Not shown: "));
        tt_show(buf, tt_cstr(table->columns[i].name), 0, 0);
    }
    tt_buf_str(buf, hidden ? TT_STR(".\n") : TT_STR("\n"));
}

static tt_status print_pages(page *p, tt_error *err)
{
    TT_NEED(choose_columns(p), err);
    bool first = true;
    for (size_t rows = 1; rows; first = false) {
        for (uint64_t start = p->rows; rows && p->rows - start < PAGE_ROWS && p->text.len < PAGE_BYTES;) {
            TT_TRY(tt_output_next(p->out, &rows, err));
            for (size_t row = 0; row < rows; row++)
                TT_NEED(keep_row(p, row), err);
        }
        if (p->rows || !p->out->opts.brief)
            TT_TRY(print_page(p, first, err));
    }
    if (!p->out->opts.brief)
        print_footer(p);
    return TT_OK;
}

tt_status tt_write_terminal(tt_output *out, tt_error *err)
{
    page p = {.out = out};
    tt_status status = print_pages(&p, err);
    for (size_t i = 0; i < p.columns.len; i++)
        tt_cuts_free(&p.columns.at[i].cuts);
    free(p.columns.at);
    free(p.cells.at);
    free(p.text.at);
    return status;
}
