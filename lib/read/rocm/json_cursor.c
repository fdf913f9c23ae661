#include "read/rocm/json_cursor.h"

#include <inttypes.h>

#include "input/chunks.h"

enum { LEAST_READ = 256 << 10, SKIPPED_DEPTH = 4 };

typedef enum { VALUE, OBJECT, KEY } piece;

static bool has_stopped(const tt_json_cursor *c)
{
    return c->status != TT_OK || c->is_cut;
}

void tt_json_cursor_fail(tt_json_cursor *c, uint64_t offset, const char *cause)
{
    if (c->status == TT_OK)
        c->status = tt_fail_in(c->err, TT_BAD_INPUT, c->input->file->name, "byte %" PRIu64 ": %s", offset, cause);
}

/* At least doubles what is unread, so that a long value costs linear time. False if there is no more. */
static bool read_more(tt_json_cursor *c)
{
    size_t unread = c->text.len - c->at, got = 0;
    if (unread >= TT_MAX_PIECE)
        tt_json_cursor_fail(c, tt_json_offset(c), "one record or name is longer than the limit of 32 MiB");
    if (c->has_ended || has_stopped(c))
        return false;
    if (unread)
        memmove(c->text.at, c->text.at + c->at, unread);
    c->text_offset += c->at;
    c->at = 0;
    c->text.len = unread;
    size_t wanted = TT_MIN(TT_MAX(unread, LEAST_READ), TT_MAX_PIECE - unread);
    char *to = tt_buf_room(&c->text, wanted + TT_CHUNK_PADDING);
    c->status = to ? tt_input_read(c->input, to, wanted, &got, c->err) : tt_no_memory(c->err);
    if (c->status != TT_OK)
        return false;
    memset(to + got, 0, TT_CHUNK_PADDING);
    c->text.len += got;
    c->has_ended = got < wanted;
    return got > 0;
}

/* The next byte that is no space, or -1. */
static int look(tt_json_cursor *c)
{
    while (!has_stopped(c)) {
        if (c->at < c->text.len && (c->at = (size_t)(tt_json_space(c->text.at + c->at) - c->text.at)) < c->text.len)
            return (uint8_t)c->text.at[c->at];
        if (!read_more(c))
            break;
    }
    return -1;
}

static int next_byte(tt_json_cursor *c)
{
    int byte = look(c);
    c->is_cut |= byte < 0;
    return byte;
}

static void fail_as_invalid(tt_json_cursor *c, const char *at, const char *cause)
{
    if (cause)
        c->status = tt_fail_in(c->err, TT_BAD_INPUT, c->input->file->name, "byte %" PRIu64 ": invalid JSON: %s",
                               c->text_offset + (uint64_t)(at - c->text.at), cause);
    else
        c->status = tt_no_memory(c->err);
}

/* A piece that ends where the text does may go on, so it is read again with more. */
static tt_str take(tt_json_cursor *c, piece what, tt_json_members *members)
{
    while (next_byte(c) >= 0) {
        tt_json json = {.end = c->text.at + c->text.len};
        const char *at = c->text.at + c->at, *after;
        tt_str key = TT_STR("");
        if (what == OBJECT) {
            members->len = 0;
            after = tt_json_object(&json, at, members);
        } else {
            after = what == KEY ? tt_json_key(&json, at, &key) : tt_json_any_value(&json, at);
        }
        if (after && after < json.end) {
            c->at = (size_t)(after - c->text.at);
            return what == KEY ? key : tt_str_between(at, after);
        }
        if (!after && (json.failed_at < json.end || !json.cause))
            fail_as_invalid(c, json.failed_at, json.cause);
        else
            c->is_cut = !read_more(c);
    }
    return TT_STR("");
}

tt_str tt_json_take(tt_json_cursor *c)
{
    return take(c, VALUE, NULL);
}

tt_str tt_json_take_object(tt_json_cursor *c, tt_json_members *members)
{
    members->len = 0;
    tt_str value = take(c, next_byte(c) == '{' ? OBJECT : VALUE, members);
    if (!value.len)
        members->len = 0;
    return value;
}

/* After a value, a comma leads to the next. */
static bool next_in(tt_json_cursor *c, char closer)
{
    bool is_first = c->is_first;
    c->is_first = false;
    int byte = next_byte(c);
    if (byte == closer || (byte == ',' && !is_first))
        c->at++;
    else if (byte >= 0 && !is_first)
        fail_as_invalid(c, c->text.at + c->at, closer == ']' ? "expected ',' or ']'" : "expected ',' or '}'");
    return byte != closer && !has_stopped(c);
}

bool tt_json_next_item(tt_json_cursor *c)
{
    return next_in(c, ']');
}

bool tt_json_next_member(tt_json_cursor *c)
{
    if (!next_in(c, '}'))
        return false;
    c->key.len = 0;
    tt_buf_str(&c->key, take(c, KEY, NULL));
    if (c->key.failed && c->status == TT_OK)
        c->status = tt_no_memory(c->err);
    return !has_stopped(c);
}

static void go_in(tt_json_cursor *c)
{
    c->at++;
    c->is_first = true;
}

/* The outer containers are walked, since they may be longer than a value can be. */
void tt_json_skip(tt_json_cursor *c)
{
    bool is_object[SKIPPED_DEPTH];
    size_t depth = 0;
    do {
        int byte = next_byte(c);
        if (depth < SKIPPED_DEPTH && (byte == '{' || byte == '[')) {
            is_object[depth++] = byte == '{';
            go_in(c);
        } else {
            tt_json_take(c);
        }
        while (depth && !(is_object[depth - 1] ? tt_json_next_member(c) : tt_json_next_item(c)))
            depth--;
    } while (depth);
}

bool tt_json_enter(tt_json_cursor *c, char opener)
{
    bool opens = next_byte(c) == opener;
    if (opens)
        go_in(c);
    else
        tt_json_skip(c);
    return opens;
}

void tt_json_expect_end(tt_json_cursor *c)
{
    if (look(c) >= 0)
        tt_json_cursor_fail(c, tt_json_offset(c),
                            "more text follows the trace's end; give each trace a file of its own");
}

void tt_json_cursor_free(tt_json_cursor *c)
{
    free(c->text.at);
    free(c->key.at);
}
