#include "read/csv/rows.h"

#include <csv.h>
#include <inttypes.h>

#include "input/chunks.h"
#include "read/common/readers.h"
#include "util/digits.h"
#include "util/text.h"
#include "util/utf8.h"

enum { MOST_TITLE_LINES = 100, PADDING = 32, DERIVED = TT_CSV_COLUMNS, UNKNOWN };

static const char *const column_names[TT_CSV_COLUMNS] = {
    "timestamp",   "event",  "sess",    "step", "thread", "op",       "kernel",      "name",
    "duration_ns", "device", "address", "size", "value",  "category", "thread_name", "args"};

/* A header's letters and digits, in lower case. */
static void simplify(tt_str text, char *out, size_t room)
{
    size_t len = 0;
    for (size_t i = 0; i < text.len && len + 1 < room; i++) {
        char c = text.at[i];
        if (c >= 'A' && c <= 'Z')
            out[len++] = (char)(c | 0x20);
        else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'))
            out[len++] = c;
        else if (c == '\xb5' || c == '\xbc') /* The last byte of either micro sign. */
            out[len++] = 'u';
    }
    out[len] = '\0';
}

static unsigned column_called(tt_str text, int *time_places)
{
    static const struct {
        const char *unit;
        int places;
    } units[] = {{"", TT_CSV_NO_UNIT}, {"utc", TT_CSV_NO_UNIT}, {"ns", 0}, {"us", 3}, {"ms", 6}, {"s", 9}};
    static const struct {
        const char *name;
        unsigned column;
    } others[] = {
        {"session", TT_CSV_SESS}, {"module", DERIVED}, {"phase", DERIVED}, {"forward", DERIVED}, {"source", DERIVED}};
    char name[32], known[32];
    simplify(text, name, sizeof name);
    const char *unit = strncmp(name, "timestamp", 9) == 0 ? name + 9 : strncmp(name, "time", 4) == 0 ? name + 4 : NULL;
    for (size_t i = 0; unit && i < TT_COUNT(units); i++)
        if (strcmp(unit, units[i].unit) == 0) {
            *time_places = units[i].places;
            return TT_CSV_TIMESTAMP;
        }
    for (unsigned i = 0; i < TT_CSV_COLUMNS; i++) {
        simplify(tt_cstr(column_names[i]), known, sizeof known);
        if (strcmp(name, known) == 0)
            return i;
    }
    for (size_t i = 0; i < TT_COUNT(others); i++)
        if (strcmp(name, others[i].name) == 0)
            return others[i].column;
    return UNKNOWN;
}

static void see_heading(void *text, size_t len, void *found)
{
    int places;
    *(unsigned *)found |= 1u << column_called((tt_str){text, len}, &places);
}

bool tt_may_be_csv_header(tt_str line)
{
    enum { LONGEST = 4096 };
    char letters[LONGEST];
    simplify(line, letters, sizeof letters);
    return strlen(letters) + 1 == LONGEST || (strstr(letters, "event") && strstr(letters, "time"));
}

static bool is_header(tt_str line, char separator)
{
    const unsigned needed = 1 << TT_CSV_TIMESTAMP | 1 << TT_CSV_EVENT;
    unsigned found = 0;
    struct csv_parser parser;
    if (!memchr(line.at, separator, line.len) || csv_init(&parser, 0))
        return false;
    csv_set_delim(&parser, (unsigned char)separator);
    csv_parse(&parser, line.at, line.len, see_heading, NULL, &found);
    csv_fini(&parser, see_heading, NULL, &found);
    csv_free(&parser);
    return (found & needed) == needed;
}

typedef struct {
    tt_str text; /* Has no address if there is no header. */
    char separator;
    uint64_t line, titles, first_title;
} header;

static header find_header(tt_str head)
{
    tt_cut_prefix(&head, TT_BYTE_ORDER_MARK);
    header h = {.line = 1};
    const char *at = head.at, *end = head.at + head.len;
    for (; at < end && h.line <= MOST_TITLE_LINES; h.line++) {
        const char *stop = at;
        bool is_blank = true;
        for (; stop < end && *stop != '\n' && *stop != '\r'; stop++)
            is_blank &= strchr(",;\t| \"", *stop) != NULL;
        tt_str line = tt_str_between(at, stop);
        for (const char *separator = tt_may_be_csv_header(line) ? ",;\t|" : ""; *separator; separator++)
            if (is_header(line, *separator)) {
                h.text = line;
                h.separator = *separator;
                return h;
            }
        if (!is_blank && !memmem(line.at, TT_MIN(line.len, strlen("\"sep=")), "sep=", strlen("sep=")) && !h.titles++)
            h.first_title = h.line;
        at = stop + (stop < end) + (end - stop > 1 && stop[0] == '\r' && stop[1] == '\n');
    }
    return h;
}

bool tt_is_event_csv(tt_str head)
{
    return find_header(head).text.at;
}

typedef struct {
    tt_csv_rows *rows;
    struct csv_parser csv;
    tt_buf bytes;            /* The row's cells, each with a NUL after it. */
    TT_VEC(size_t) ends;     /* Of those, past the NUL. */
    TT_VEC(uint8_t) columns; /* By place in the header. */
    uint64_t line;           /* Where the parser is. */
    bool after_return, has_header, at_end, is_cut;
    tt_status status;
    tt_error *err;
} splitter;

static tt_str cell_at(const splitter *s, size_t i)
{
    size_t start = i ? s->ends.at[i - 1] : 0;
    return (tt_str){s->bytes.at + start, s->ends.at[i] - start - 1};
}

static int is_no_space(unsigned char c)
{
    (void)c;
    return 0;
}

static tt_status read_header(splitter *s)
{
    tt_csv_rows *rows = s->rows;
    tt_buf unread = {0};
    tt_status status = TT_OK;
    for (size_t i = 0; i < s->ends.len && status == TT_OK; i++) {
        tt_str text = cell_at(s, i);
        unsigned column = column_called(text, &rows->time_places);
        if (column < TT_CSV_COLUMNS && rows->has[column])
            status = tt_fail_in(s->err, TT_BAD_INPUT, rows->source->path,
                                "line %" PRIu64 ": two columns are the %s; rename or remove one", rows->line,
                                column_names[column]);
        else if (!TT_PUSH(s->columns, (uint8_t)column))
            status = tt_no_memory(s->err);
        if (column < TT_CSV_COLUMNS)
            rows->has[column] = true;
        if (column == UNKNOWN && text.len) {
            tt_buf_str(&unread, unread.len ? TT_STR(", ") : TT_STR(""));
            tt_utf8_repair(&unread, text);
        }
    }
    if (unread.len)
        tt_note(&rows->source->trace->notes, TT_NOTE_LEFT_OUT, "%s: columns that are not read: %.*s",
                rows->source->path, (int)TT_MIN(unread.len, 300), unread.at);
    free(unread.at);
    s->has_header = true;
    return status;
}

/* Takes off the apostrophe that keeps a spreadsheet from running a cell. */
static tt_str unguarded(tt_str cell)
{
    size_t quotes = cell.at[0] == '\'' ? strspn(cell.at, "'") : 0;
    return quotes && cell.at[quotes] && strchr("=+-@\t\r", cell.at[quotes]) ? (tt_str){cell.at + 1, cell.len - 1}
                                                                            : cell;
}

static tt_status read_row(splitter *s)
{
    static const char nothing[PADDING];
    tt_csv_rows *rows = s->rows;
    char *padding = tt_buf_room(&s->bytes, PADDING);
    TT_NEED(padding && !s->bytes.failed, s->err);
    memset(padding, 0, PADDING);
    if (strspn(s->bytes.at, " \t") + s->ends.len == s->bytes.len) /* Nothing but separators. */
        return TT_OK;
    if (!s->has_header)
        return read_header(s);
    if (s->at_end && (s->is_cut || s->ends.len < s->columns.len)) {
        s->is_cut = true;
        return TT_OK;
    }
    for (size_t i = 0; i < TT_CSV_COLUMNS; i++)
        rows->cells[i] = (tt_str){nothing, 0};
    for (size_t i = 0; i < s->ends.len; i++) {
        if (i < s->columns.len && s->columns.at[i] < TT_CSV_COLUMNS)
            rows->cells[s->columns.at[i]] = unguarded(cell_at(s, i));
        else if (i >= s->columns.len && cell_at(s, i).len)
            return tt_fail_in(s->err, TT_BAD_INPUT, rows->source->path,
                              "line %" PRIu64
                              ": the row has %zu cells and the header %zu; a cell with a '%c' in it needs quotes",
                              rows->line, s->ends.len, s->columns.len, rows->separator);
    }
    int places;
    tt_str time = rows->cells[TT_CSV_TIMESTAMP];
    if (!tt_is_digit(time.at[0]) && column_called(time, &places) == TT_CSV_TIMESTAMP) { /* Files were joined. */
        tt_tally(rows->source, TT_TALLY_SKIPPED, 1, "%s:%" PRIu64, rows->source->path, rows->line);
        return TT_OK;
    }
    return rows->take(rows->context, s->err);
}

static void end_cell(void *text, size_t len, void *state)
{
    splitter *s = state;
    tt_buf_add(&s->bytes, text, len);
    tt_buf_byte(&s->bytes, 0);
    s->bytes.failed |= !TT_PUSH(s->ends, s->bytes.len);
}

static void end_row(int terminator, void *state)
{
    splitter *s = state;
    for (const char *at = s->bytes.at, *end = TT_END(s->bytes); at < end && (at = memchr(at, '\n', (size_t)(end - at)));
         at++)
        s->line++;
    if (terminator != '\n' || !s->after_return || s->ends.len)
        s->line++;
    s->after_return = terminator == '\r';
    if (s->status == TT_OK && (s->ends.len || s->bytes.failed))
        s->status = read_row(s);
    s->bytes.len = s->ends.len = 0;
    s->rows->line = s->line;
}

static tt_status bad_quotes(const splitter *s, const char *fault)
{
    return tt_fail_in(s->err, TT_BAD_INPUT, s->rows->source->path,
                      "line %" PRIu64 ": %s; put such a cell in quotes, and double those inside it", s->rows->line,
                      fault);
}

static tt_status split(splitter *s, tt_input *input)
{
    tt_source *source = s->rows->source;
    char last = '\n';
    for (tt_str bytes;; input->taken += bytes.len) {
        TT_TRY(tt_input_peek(input, 1, &bytes, s->err));
        if (!bytes.len)
            break;
        last = bytes.at[bytes.len - 1];
        bool parsed = csv_parse(&s->csv, bytes.at, bytes.len, end_cell, end_row, s) == bytes.len;
        TT_TRY(s->status);
        TT_NEED(parsed || csv_error(&s->csv) == CSV_EPARSE, s->err);
        if (!parsed)
            return bad_quotes(s, "a quote is in the middle of a cell");
        if (s->bytes.len + csv_get_buffer_size(&s->csv) > TT_MAX_PIECE)
            return tt_fail_in(s->err, TT_BAD_INPUT, source->path,
                              "line %" PRIu64 ": a row is longer than the limit of %d MiB, or a quote is never closed",
                              s->rows->line, TT_MAX_PIECE >> 20);
        tt_progress(source->trace, source->path, input->file->position, input->file->size);
    }
    s->at_end = true;
    s->is_cut = input->file->cut;
    uint64_t line = s->rows->line;
    if (csv_fini(&s->csv, end_cell, end_row, s)) {
        /* Cut in the last line's cell, or else a stray quote has taken in all the rows after it. */
        if (!s->is_cut && (last == '\n' || last == '\r' || memchr(s->csv.entry_buf, '\n', s->csv.entry_pos)))
            return bad_quotes(s, "a quote is never closed");
        s->is_cut = true;
    }
    tt_tally(source, TT_TALLY_CUT, s->is_cut, "%s:%" PRIu64, source->path, line);
    return s->status;
}

tt_status tt_csv_read_rows(tt_csv_rows *rows, tt_input *input, tt_error *err)
{
    tt_str head;
    TT_TRY(tt_input_peek(input, TT_PEEK_SIZE, &head, err));
    header h = find_header(head);
    TT_NEED(h.text.at, err); /* It was found before. */
    input->taken += (size_t)(h.text.at - head.at);
    tt_tally(rows->source, TT_TALLY_SKIPPED, h.titles, "%s:%" PRIu64, rows->source->path, h.first_title);
    rows->separator = h.separator;
    rows->line = h.line;
    splitter s = {.rows = rows, .line = h.line, .err = err};
    TT_NEED(csv_init(&s.csv, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL) == 0, err);
    csv_set_delim(&s.csv, (unsigned char)h.separator);
    csv_set_blk_size(&s.csv, TT_PEEK_SIZE);
    /* In what `events` wrote, a name's spaces are its own. */
    if (tt_str_has(h.text, "thread_name") && !memchr(h.text.at, ' ', h.text.len))
        csv_set_space_func(&s.csv, is_no_space);
    tt_status status = split(&s, input);
    csv_free(&s.csv);
    free(s.bytes.at);
    free(s.ends.at);
    free(s.columns.at);
    return status;
}

void tt_csv_word_error(const tt_csv_rows *rows, unsigned column, const char *fault, tt_error *err)
{
    enum { MOST_SHOWN = 60 };
    tt_buf shown = {0};
    tt_utf8_repair(&shown, (tt_str){rows->cells[column].at, TT_MIN(rows->cells[column].len, MOST_SHOWN)});
    tt_word_error(err, TT_BAD_INPUT, rows->source->path, "line %" PRIu64 ": the %s '%.*s' %s", rows->line,
                  column_names[column], (int)shown.len, tt_buf_view(&shown).at, fault);
    free(shown.at);
}
