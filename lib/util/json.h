/* A JSON scanner for the hot paths. It copies nothing and keeps numbers as text, so decimals stay exact. Beyond the
 * standard it takes what profilers really write: raw control bytes, NaN, infinities and N/A, bare quotes and
 * backslashes in names, and a comma before the end of an array. */
#ifndef TT_UTIL_JSON_H
#define TT_UTIL_JSON_H

#include "util/digits.h"

enum { TT_JSON_MAX_DEPTH = 256 };

/* There must be a NUL at `end`, and 16 readable bytes after it. Each scanning function takes a position and returns the
 * one after what it read; or NULL, with `failed_at` and `cause` set. A failure at `end` means that the text is cut. */
typedef struct {
    const char *end;
    const char *failed_at, *cause;
    size_t bare_quotes; /* Strings met that have them. */
} tt_json;

typedef struct {
    tt_str key;   /* Without its quotes, still escaped. */
    tt_str value; /* As written. */
} tt_json_member;

typedef TT_VEC(tt_json_member) tt_json_members;

const char *tt_json_fail(tt_json *json, const char *at, const char *cause);

static inline const char *tt_json_space(const char *at)
{
    while ((uint8_t)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) {
        uint64_t not_spaces = tt_load64(++at) ^ 0x2020202020202020u;
        at += not_spaces ? __builtin_ctzll(not_spaces) / 8 : 8;
    }
    return at;
}

/* From a key's opening quote to the start of its value. */
const char *tt_json_key(tt_json *json, const char *at, tt_str *key);
/* The next quote, backslash or NUL, found a word at a time. */
static inline const char *tt_json_special(const char *at)
{
    const uint64_t ones = 0x0101010101010101u;
    for (;; at += 8) {
        uint64_t word = tt_load64(at), quotes = word ^ ones * '"', slashes = word ^ ones * '\\';
        uint64_t found = ((word - ones) | (quotes - ones) | (slashes - ones)) & ~word & ones * 0x80;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
}

static inline const char *tt_json_digits_end(const char *at)
{
    for (;; at += 8) {
        uint64_t others = tt_not_digits(tt_load64(at));
        if (others)
            return at + __builtin_ctzll(others) / 8;
    }
}

/* Checks and passes one value. */
const char *tt_json_any_value(tt_json *json, const char *at);

/* As tt_json_any_value, with the commonest kinds inline. */
static inline const char *tt_json_plain_value(tt_json *json, const char *at)
{
    if (*at == '"') {
        const char *special = tt_json_special(at + 1);
        if (TT_LIKELY(*special == '"'))
            return special + 1;
    } else if (tt_is_digit(*at)) {
        const char *end = tt_json_digits_end(at);
        if (*end == '.' && tt_is_digit(end[1]))
            end = tt_json_digits_end(end + 1);
        if (TT_LIKELY(*end != '.' && (*end | 0x20) != 'e'))
            return end;
    }
    return tt_json_any_value(json, at);
}

/* From where a member's string seems to end to where it does. */
const char *tt_json_past_bare_quotes(tt_json *json, const char *first);

/* Passes a value that is a member of an object. */
static inline const char *tt_json_value(tt_json *json, const char *at)
{
    const char *end = tt_json_plain_value(json, at);
    return end && *at == '"' ? tt_json_past_bare_quotes(json, end) : end;
}

/* After a member: passes the comma, or the closing brace and sets `*closed`. */
static inline const char *tt_json_after_member(tt_json *json, const char *at, bool *closed)
{
    at = tt_json_space(at);
    *closed = *at == '}';
    if (*at == ',')
        return tt_json_space(at + 1);
    return *closed ? at + 1 : tt_json_fail(json, at, "expected ',' or '}'");
}

/* Appends the members of the object at `at`. A `cause` of NULL means that memory ran out. */
const char *tt_json_object(tt_json *json, const char *at, tt_json_members *members);

static inline bool tt_json_is_string(tt_str value)
{
    return value.len && value.at[0] == '"';
}

/* A string without its quotes, still escaped; any other value as it is. */
static inline tt_str tt_json_bare(tt_str value)
{
    return tt_json_is_string(value) ? (tt_str){value.at + 1, value.len - 2} : value;
}

/* These take what the scanner has passed. */

/* Returns whether the writer had left its backslashes bare. */
bool tt_json_unescape(tt_buf *out, tt_str bare);
/* Appends the value as standard JSON with no spaces. */
void tt_json_compact(tt_buf *out, tt_str value);

/* Reads a whole decimal or 0x integer of up to 64 bits, signed or not, from the start of `text`, and returns its
 * length, or 0 if there is none. */
size_t tt_parse_integer(tt_str text, int64_t *out);

/* Some tools rewrite every number as a real: 12 as 12.0. */
static inline tt_str tt_json_whole(tt_str value)
{
    bool has_point = value.len > 2 && value.at[value.len - 2] == '.' && value.at[value.len - 1] == '0';
    return (tt_str){value.at, value.len - (has_point ? 2 : 0)};
}

/* An integer, in quotes or not. */
static inline bool tt_json_integer(tt_str value, int64_t *out)
{
    tt_str bare = tt_json_whole(tt_json_bare(value));
    return bare.len && tt_parse_integer(bare, out) == bare.len;
}

#endif
