/* Growable arrays and byte buffers. Zero-initialised means empty; free(v.at) releases one. */
#ifndef TT_BASE_VEC_H
#define TT_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TT_LIKELY(x) __builtin_expect(!!(x), 1)
#define TT_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define TT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TT_MAX(a, b) ((a) > (b) ? (a) : (b))
/* The three-way comparison that qsort wants. */
#define TT_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
/* The absent index. */
#define TT_NONE UINT32_MAX

#define TT_VEC(T)        \
    struct {             \
        T *at;           \
        size_t len, cap; \
    }

/* An empty array may have no memory, and even adding 0 to a null pointer is undefined. */
#define TT_END(v) ((v).len ? (v).at + (v).len : (v).at)

/* Each of these is false when memory runs out, and then leaves the array as it was. */
#define TT_RESERVE(v, n) (TT_LIKELY((n) <= (v).cap) || tt_grow(&(v).at, &(v).cap, (n), sizeof(__typeof__((v).at[0]))))
#define TT_PUSH(v, ...) (TT_RESERVE(v, (v).len + 1) && ((v).at[(v).len] = (__VA_ARGS__), (v).len++, true))
/* Makes the array at least `n` long; new items are zero. */
#define TT_EXTEND(v, n) \
    (TT_LIKELY((n) <= (v).len) || tt_extend(&(v).at, &(v).len, &(v).cap, (n), sizeof(__typeof__((v).at[0]))))

bool tt_grow(void *at, size_t *cap, size_t need, size_t item);
bool tt_extend(void *at, size_t *len, size_t *cap, size_t need, size_t item);

/* Bytes that someone else owns. */
typedef struct {
    const char *at;
    size_t len;
} tt_str;

#define TT_STR(literal) ((tt_str){literal, sizeof(literal) - 1})

static inline tt_str tt_cstr(const char *text)
{
    return (tt_str){text, strlen(text)};
}

static inline tt_str tt_str_between(const char *from, const char *to)
{
    return (tt_str){from, (size_t)(to - from)};
}

static inline bool tt_str_equal(tt_str a, tt_str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.at, b.at, a.len) == 0);
}

static inline bool tt_str_starts(tt_str text, tt_str prefix)
{
    return text.len >= prefix.len && memcmp(text.at, prefix.at, prefix.len) == 0;
}

static inline bool tt_str_ends(tt_str text, tt_str suffix)
{
    return text.len >= suffix.len && memcmp(text.at + text.len - suffix.len, suffix.at, suffix.len) == 0;
}

/* Bytewise, shorter first. */
static inline int tt_str_compare(tt_str a, tt_str b)
{
    size_t common = TT_MIN(a.len, b.len);
    int order = common ? memcmp(a.at, b.at, common) : 0;
    return order ? order : TT_ORDER(a.len, b.len);
}

/* A buffer remembers that memory ran out, so that a run of appends needs one check at its end. */
typedef struct {
    char *at;
    size_t len, cap;
    bool failed;
} tt_buf;

/* Room for `more` bytes at the end, or NULL. The caller adds what it used to `len`. */
static inline char *tt_buf_room(tt_buf *buf, size_t more)
{
    if (TT_RESERVE(*buf, buf->len + more + 1))
        return buf->at + buf->len;
    buf->failed = true;
    return NULL;
}

static inline void tt_buf_add(tt_buf *buf, const void *bytes, size_t len)
{
    char *to = tt_buf_room(buf, len);
    if (to && len) {
        memcpy(to, bytes, len);
        buf->len += len;
    }
}

static inline void tt_buf_byte(tt_buf *buf, unsigned byte)
{
    char c = (char)byte;
    tt_buf_add(buf, &c, 1);
}

static inline void tt_buf_str(tt_buf *buf, tt_str text)
{
    tt_buf_add(buf, text.at, text.len);
}

static inline tt_str tt_buf_view(const tt_buf *buf)
{
    return (tt_str){buf->at ? buf->at : "", buf->len};
}

/* Leaves a NUL after the text, outside `len`. */
void tt_buf_printf(tt_buf *buf, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
