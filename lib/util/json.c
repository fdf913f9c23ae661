#include "util/json.h"

#include "util/calendar.h"
#include "util/utf8.h"

const char *tt_json_fail(tt_json *json, const char *at, const char *cause)
{
    json->failed_at = at;
    json->cause = cause;
    return NULL;
}

static int hex_digit(char c)
{
    if (tt_is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* Of the escape at `at`; 0 if that backslash begins none. */
static size_t escape_length(const char *at, const char *end)
{
    if (end - at >= 2 && at[1] && strchr("\"\\/bfnrt", at[1]))
        return 2;
    if (end - at < 6 || at[1] != 'u')
        return 0;
    for (size_t i = 2; i < 6; i++)
        if (hex_digit(at[i]) < 0)
            return 0;
    return 6;
}

/* From inside a string to just after its next unescaped quote. */
static inline const char *pass_string(tt_json *json, const char *at)
{
    for (;;) {
        at = tt_json_special(at);
        if (TT_LIKELY(*at == '"'))
            return at + 1;
        if (at == json->end)
            return tt_json_fail(json, at, "a string does not end");
        size_t len = *at ? escape_length(at, json->end) : 0;
        at += len ? len : 1;
    }
}

static inline bool ends_member(const char *at)
{
    at = tt_json_space(at);
    if (*at != ',')
        return *at == '}' || !*at;
    at = tt_json_space(at + 1);
    return *at == '"' || !*at;
}

/* Some Kineto releases did not escape quotes in names. A quote closes a member's string only if the object can go on
 * from there; one that is followed by a colon, or lies on a later line, shows that the fault is something else. */
const char *tt_json_past_bare_quotes(tt_json *json, const char *first)
{
    for (const char *at = first; !ends_member(at);) {
        const char *next = pass_string(json, at);
        if (!next && !memchr(at, '\n', (size_t)(json->failed_at - at)))
            return NULL;
        if (!next || *next == ':' || memchr(at, '\n', (size_t)(next - at)))
            return first;
        if (ends_member(at = next)) {
            json->bare_quotes++;
            return at;
        }
    }
    return first;
}

static const char *pass_word(tt_json *json, const char *at)
{
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "nan", "inf", "N/A"};
    for (size_t i = 0; i < TT_COUNT(words); i++) {
        size_t len = strlen(words[i]), left = (size_t)(json->end - at);
        if (strncmp(at, words[i], TT_MIN(len, left)) == 0)
            return len <= left ? at + len : tt_json_fail(json, json->end, "expected a value");
    }
    return tt_json_fail(json, at, "expected a value");
}

static inline const char *pass_digits(tt_json *json, const char *at)
{
    return tt_is_digit(*at) ? tt_json_digits_end(at) : tt_json_fail(json, at, "expected a digit");
}

static inline const char *pass_scalar(tt_json *json, const char *at)
{
    at += *at == '-';
    if (!tt_is_digit(*at))
        return pass_word(json, at);
    at = pass_digits(json, at);
    if (*at == '.' && !(at = pass_digits(json, at + 1)))
        return NULL;
    return (*at | 0x20) == 'e' ? pass_digits(json, at + 1 + (at[1] == '+' || at[1] == '-')) : at;
}

const char *tt_json_key(tt_json *json, const char *at, tt_str *key)
{
    if (*at != '"')
        return tt_json_fail(json, at, "expected a key in quotes");
    const char *after = pass_string(json, at + 1);
    if (!after)
        return NULL;
    *key = tt_str_between(at + 1, after - 1);
    after = tt_json_space(after);
    return *after == ':' ? tt_json_space(after + 1) : tt_json_fail(json, after, "expected ':'");
}

/* Spaces, and a comma between an array's last value and its end. */
static inline const char *pass_gap(const char *at, bool is_empty)
{
    at = tt_json_space(at);
    const char *next = *at == ',' && !is_empty ? tt_json_space(at + 1) : at;
    return *next == ']' ? next : at;
}

static const char *pass_container(tt_json *json, const char *at)
{
    char closers[TT_JSON_MAX_DEPTH];
    for (size_t depth = 0;;) {
        bool opened = !depth || *at == '[' || *at == '{';
        if (opened) {
            if (depth == TT_JSON_MAX_DEPTH)
                return tt_json_fail(json, at, "values are nested more than 256 deep");
            closers[depth++] = *at == '[' ? ']' : '}';
            at++;
        } else if (!(at = *at == '"' ? pass_string(json, at + 1) : pass_scalar(json, at))) {
            return NULL;
        }
        for (at = pass_gap(at, opened); *at == closers[depth - 1]; at = pass_gap(at + 1, false)) {
            if (--depth == 0)
                return at + 1;
            opened = false;
        }
        if (!opened) {
            if (*at != ',')
                return tt_json_fail(json, at,
                                    closers[depth - 1] == ']' ? "expected ',' or ']'" : "expected ',' or '}'");
            at = tt_json_space(at + 1);
        }
        tt_str key;
        if (closers[depth - 1] == '}' && !(at = tt_json_key(json, at, &key)))
            return NULL;
    }
}

const char *tt_json_any_value(tt_json *json, const char *at)
{
    return *at == '"'                 ? pass_string(json, at + 1)
           : *at == '[' || *at == '{' ? pass_container(json, at)
                                      : pass_scalar(json, at);
}

const char *tt_json_object(tt_json *json, const char *at, tt_json_members *members)
{
    if (*at != '{')
        return tt_json_fail(json, at, "expected '{'");
    at = tt_json_space(at + 1);
    if (*at == '}')
        return at + 1;
    for (bool closed = false; at && !closed;) {
        tt_str key;
        const char *value = tt_json_key(json, at, &key);
        if (!value || !(at = tt_json_value(json, value)))
            return NULL;
        if (!TT_PUSH(*members, (tt_json_member){key, tt_str_between(value, at)}))
            return tt_json_fail(json, value, NULL);
        at = tt_json_after_member(json, at, &closed);
    }
    return at;
}

static uint32_t four_hex_digits(const char *at)
{
    uint32_t code = 0;
    for (size_t i = 0; i < 4; i++)
        code = code << 4 | (uint32_t)hex_digit(at[i]);
    return code;
}

/* PyTorch on Windows wrote paths as they were. That shows in a backslash that begins no escape; or, where each happens
 * to, in a frame such as src\train\net.py(12) with control characters in its path. */
static bool has_bare_backslashes(tt_str bare)
{
    const char *end = bare.at + bare.len, *first = bare.len ? memchr(bare.at, '\\', bare.len) : NULL;
    bool only_controls = true;
    for (const char *at = first; at;) {
        size_t len = escape_length(at, end);
        if (!len)
            return true;
        only_controls &= strchr("bfnrt", at[1]) != NULL;
        at = memchr(at + len, '\\', (size_t)(end - at) - len);
    }
    if (!first || !only_controls || first == bare.at || first[-1] == ';' || memchr(bare.at, '/', bare.len))
        return false;
    const char *file = memmem(first, (size_t)(end - first), ".py(", strlen(".py("));
    return file && !memchr(first, ' ', (size_t)(file - first));
}

/* Backslashes stand for themselves, but for one before a quote. */
static void add_literally(tt_buf *out, tt_str bare)
{
    for (size_t i = 0; i < bare.len; i++)
        if (bare.at[i] != '\\' || i + 1 == bare.len || bare.at[i + 1] != '"')
            tt_buf_byte(out, (uint8_t)bare.at[i]);
}

bool tt_json_unescape(tt_buf *out, tt_str bare)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    if (has_bare_backslashes(bare)) {
        add_literally(out, bare);
        return true;
    }
    for (const char *at = bare.at, *end = at + bare.len; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));
        tt_buf_str(out, tt_str_between(at, escape ? escape : end));
        if (!escape)
            break;
        at = escape + 2;
        if (escape[1] != 'u') {
            const char *letter = strchr(letters, escape[1]);
            tt_buf_add(out, letter ? &meanings[letter - letters] : escape + 1, 1);
            continue;
        }
        uint32_t code = four_hex_digits(at);
        at += 4;
        uint32_t next = end - at >= 6 && at[0] == '\\' && at[1] == 'u' ? four_hex_digits(at + 2) : 0;
        if (code >= 0xd800 && code < 0xdc00 && next >= 0xdc00 && next < 0xe000) { /* A UTF-16 surrogate pair. */
            code = 0x10000 + ((code - 0xd800) << 10) + (next - 0xdc00);
            at += 6;
        }
        char bytes[4];
        tt_buf_add(out, bytes, tt_utf8_encode(code, bytes));
    }
    return false;
}

/* Keeps the escapes that are there, and adds those that the writer left out. */
static void add_string(tt_buf *out, tt_str text)
{
    tt_buf_byte(out, '"');
    const char *plain = text.at, *end = text.at + text.len;
    bool is_literal = has_bare_backslashes(text);
    for (const char *at = plain; at < end; at++) {
        if (*at == '\\' && (!is_literal || (at + 1 < end && at[1] == '"'))) {
            at++;
        } else if (*at == '"' || *at == '\\' || (uint8_t)*at < ' ') {
            tt_buf_str(out, tt_str_between(plain, at));
            tt_buf_printf(out, (uint8_t)*at < ' ' ? "\\u%04x" : "\\%c", *at);
            plain = at + 1;
        }
    }
    tt_buf_str(out, tt_str_between(plain, end));
    tt_buf_byte(out, '"');
}

void tt_json_compact(tt_buf *out, tt_str value)
{
    if (tt_json_is_string(value)) {
        add_string(out, tt_json_bare(value));
        return;
    }
    tt_json json = {.end = value.at + value.len};
    for (const char *at = value.at, *next; at < json.end; at = tt_json_space(next)) {
        bool mark = *at == ',' || *at == ':' || (*at | 0x20) == '{' || (*at | 0x20) == '}';
        if (mark)
            next = at + 1;
        else
            next = *at == '"' ? pass_string(&json, at + 1) : pass_scalar(&json, at);
        if (!next)
            return;
        tt_str token = tt_str_between(at, next);
        const char *word = at + (*at == '-');
        if (*at == '"')
            add_string(out, tt_json_bare(token));
        else if (!mark && (*word == 'N' || strncmp(word, "nan", 3) == 0 || (*word | 0x20) == 'i'))
            add_string(out, token);
        else if (*at != ',' || *tt_json_space(next) != ']')
            tt_buf_str(out, token);
    }
}

size_t tt_parse_integer(tt_str text, int64_t *out)
{
    const char *end = text.at + text.len, *at = text.at;
    bool negative = at < end && *at == '-';
    at += negative;
    uint64_t value = 0;
    const char *first = at;
    if (end - at > 2 && at[0] == '0' && at[1] == 'x') {
        for (first = at += 2; at < end && hex_digit(*at) >= 0; at++) {
            if (value >> 60)
                return 0;
            value = value << 4 | (uint64_t)hex_digit(*at);
        }
    } else {
        for (; at < end && tt_is_digit(*at); at++)
            if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *at - '0', &value))
                return 0;
    }
    if (at == first || (negative && value > (uint64_t)INT64_MAX + 1))
        return 0;
    *out = (int64_t)(negative ? 0 - value : value);
    return (size_t)(at - text.at);
}
