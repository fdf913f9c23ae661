#include "read/console.h"

#include "read/common/readers.h"
#include "read/executor/entry.h"
#include "util/text.h"

enum { LONGEST_PREFIX = 200 };

/* Takes the colours off the start of `*text`, and gives what comes before the next. */
static tt_str take_plain(tt_str *text, size_t most)
{
    size_t skip = tt_colour_length(*text), len = skip ? 0 : TT_MIN(text->len, most);
    const char *next = len ? memchr(text->at + 1, '\x1b', len - 1) : NULL;
    tt_str plain = {text->at, next ? (size_t)(next - text->at) : len};
    *text = (tt_str){text->at + skip + plain.len, text->len - skip - plain.len};
    return plain;
}

static tt_status drop_colours(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    for (*got = 0; *got < room;) {
        tt_str bytes;
        TT_TRY(tt_input_peek(input->below, TT_LONGEST_COLOUR, &bytes, err));
        if (!bytes.len)
            break;
        tt_str rest = bytes, plain = take_plain(&rest, room - *got);
        memcpy(to + *got, plain.at, plain.len);
        *got += plain.len;
        input->below->taken += bytes.len - rest.len;
    }
    return TT_OK;
}

typedef struct {
    tt_input base;
    char prefix[LONGEST_PREFIX];
    size_t prefix_len;
    uint64_t line, first_line; /* Of the input, and of the document in it. */
    enum { AT_START, KEEPING, DROPPING } state;
} line_filter;

static size_t count_spaces(tt_str text)
{
    size_t len = 0;
    while (len < text.len && (text.at[len] == ' ' || text.at[len] == '\t' || text.at[len] == '\r'))
        len++;
    return len;
}

/* Takes off the prefix. A line that lacks it is another program's. */
static void start_line(line_filter *f, tt_str bytes)
{
    size_t same = 0;
    while (same < f->prefix_len && same < bytes.len && bytes.at[same] == f->prefix[same])
        same++;
    size_t end = same + count_spaces((tt_str){bytes.at + same, bytes.len - same});
    bool is_blank = end == bytes.len || bytes.at[end] == '\n';
    f->state = ++f->line >= f->first_line && (same == f->prefix_len || is_blank) ? KEEPING : DROPPING;
    f->base.below->taken += same;
    if (f->state == DROPPING && !is_blank && !f->base.file->skipped++)
        f->base.file->first_skipped = f->line;
}

static tt_status filter_lines(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    line_filter *f = (line_filter *)input;
    for (*got = 0; *got < room;) {
        tt_str bytes;
        TT_TRY(tt_input_peek(input->below, 2 * LONGEST_PREFIX, &bytes, err));
        if (!bytes.len)
            break;
        if (f->state == AT_START) {
            start_line(f, bytes);
            continue;
        }
        size_t len = TT_MIN(bytes.len, room - *got);
        const char *newline = memchr(bytes.at, '\n', len);
        if (newline)
            len = (size_t)(newline + 1 - bytes.at);
        if (f->state == KEEPING) {
            memcpy(to + *got, bytes.at, len);
            *got += len;
        }
        input->below->taken += len;
        if (newline)
            f->state = AT_START;
    }
    return TT_OK;
}

/* Where the JSON value at `at` ends, or NULL if it has a trace's or a graph's key before that. No string spans lines.
 */
static const char *pass_other_json(const char *at, const char *end)
{
    const tt_str keys[] = {TT_STR("\"traceEvents\""), TT_STR("\"ph\""), TT_STR("\"tensors\"")};
    for (size_t depth = 0; at < end; at++) {
        for (size_t i = 0; *at == '"' && i < TT_COUNT(keys); i++)
            if (tt_str_starts(tt_str_between(at, end), keys[i]))
                return NULL;
        if (*at == '"')
            for (at++; at < end && *at != '"' && *at != '\n';)
                at += *at == '\\' && at + 1 < end ? 2 : 1;
        else if (*at == '{' || *at == '[')
            depth++;
        else if ((*at == '}' || *at == ']') && !--depth)
            return at + 1;
        if (at == end)
            break;
    }
    return end;
}

static const char *past_mark(tt_str text)
{
    return text.at + (tt_str_starts(text, TT_STR("\xef\xbb\xbf")) ? 3 : 0);
}

bool tt_starts_with_other_json(tt_str head)
{
    const char *end = head.at + head.len, *after = pass_other_json(past_mark(head), end);
    return after && after < end;
}

/* As in "[rank0]: ", "(worker pid=7) ", "3: " and "trainer-1  | ". */
static bool ends_a_prefix(tt_str line, size_t len)
{
    size_t end = len;
    while (end && line.at[end - 1] == ' ')
        end--;
    return line.at[len] != ' ' && (!end || (line.at[end - 1] && strchr(":|)]", line.at[end - 1])));
}

/* A header's first cell can look like a prefix, but the rows do not repeat it. */
static bool is_repeated(tt_str line, size_t len, const char *end)
{
    enum { NEARBY = 64 << 10 };
    const char *at = line.at + line.len;
    for (const char *limit = at + TT_MIN(end - at, NEARBY); at < limit; at = tt_line_end(at, limit)) {
        tt_str next = tt_str_between(++at, end);
        if (tt_str_starts(next, (tt_str){line.at, len}) && !tt_str_starts(next, line))
            return true;
    }
    return false;
}

/* Whether the bracket after the prefix opens a document. What follows it may be on one of the next lines. */
static bool opens_json(tt_str line, size_t prefix_len, const char *end)
{
    enum { NEARBY = 4096 };
    tt_str prefix = {line.at, count_spaces(line) < prefix_len ? prefix_len : 0};
    const char *bracket = line.at + prefix_len, *limit = bracket + TT_MIN(end - bracket, NEARBY), *at = bracket + 1;
    while ((at += count_spaces(tt_str_between(at, limit))) < limit && *at == '\n')
        at = tt_str_starts(tt_str_between(at + 1, limit), prefix) ? at + 1 + prefix.len : tt_line_end(at + 1, limit);
    return at < limit && *at == (*bracket == '{' ? '"' : '{');
}

typedef struct {
    uint64_t line; /* 0 if there is none. */
    tt_str prefix;
} document;

static document find_document(tt_str text)
{
    const char *end = text.at + text.len, *passed = text.at;
    uint64_t number = 1;
    for (const char *at = past_mark(text), *stop; at < end; at = stop + 1, number++) {
        stop = tt_line_end(at, end);
        tt_str line = tt_str_between(at, stop);
        size_t most = TT_MIN(line.len, LONGEST_PREFIX);
        for (size_t len = 0; len < most; len++)
            if (at + len >= passed && (at[len] == '{' || at[len] == '[') && ends_a_prefix(line, len) &&
                opens_json(line, len, end) && !(passed = pass_other_json(at + len, end)))
                return (document){number, {at, count_spaces(line) < len ? len : 0}};
        if (!tt_may_be_csv_header(line))
            continue;
        for (size_t len = most; len--;)
            if ((!len || (ends_a_prefix(line, len) && count_spaces(line) < len)) &&
                tt_is_event_csv(tt_str_between(at + len, stop)) && (!len || is_repeated(line, len, end)))
                return (document){number, {at, len}};
    }
    return (document){0};
}

static bool has_colour_on(tt_str text, uint64_t line)
{
    const char *at = text.at, *end = at + text.len;
    while (--line)
        at = tt_line_end(at, end) + 1;
    return memchr(at, '\x1b', (size_t)(tt_line_end(at, end) - at));
}

static void push(tt_input **input, tt_input *layer)
{
    layer->below = *input;
    layer->file = layer->below->file;
    *input = layer;
}

static tt_status add_layers(tt_input **input, tt_str text, document found, bool is_csv, tt_error *err)
{
    bool has_colour = has_colour_on(text, found.line);
    if (is_csv && !has_colour && !found.prefix.len) /* Its own reader passes a title. */
        return TT_OK;
    (*input)->taken += (size_t)(past_mark(text) - text.at);
    (*input)->file->first_line = found.line;
    if (has_colour) {
        tt_input *colours = calloc(1, sizeof *colours);
        TT_NEED(colours, err);
        colours->produce = drop_colours;
        push(input, colours);
    }
    line_filter *lines = malloc(sizeof *lines);
    TT_NEED(lines, err);
    *lines = (line_filter){.base.produce = filter_lines, .prefix_len = found.prefix.len, .first_line = found.line};
    memcpy(lines->prefix, found.prefix.at, found.prefix.len);
    push(input, &lines->base);
    return TT_OK;
}

tt_status tt_unwrap_console(tt_input **input, tt_error *err)
{
    tt_str text;
    TT_TRY(tt_input_peek(*input, TT_PEEK_SIZE, &text, err));
    bool is_csv = tt_is_event_csv(text);
    if (!is_csv && !tt_is_executor_text(text))
        TT_TRY(tt_input_peek(*input, TT_FAR_PEEK_SIZE, &text, err));
    if (!is_csv && tt_is_executor_text(text))
        return TT_OK;
    tt_buf plain = {0};
    for (tt_str rest = text; rest.len;)
        tt_buf_str(&plain, take_plain(&rest, rest.len));
    document found = find_document(tt_buf_view(&plain));
    tt_status status = plain.failed ? tt_no_memory(err) : TT_OK;
    if (status == TT_OK && found.line)
        status = add_layers(input, text, found, is_csv, err);
    free(plain.at);
    return status;
}
