#include "base/vec.h"

#include <stdarg.h>
#include <stdio.h>

bool tt_grow(void *at, size_t *cap, size_t need, size_t item)
{
    size_t wanted = TT_MAX(TT_MAX(need, *cap * 2), 8);
    if (wanted > SIZE_MAX / 2 / item)
        return false;
    void *items;
    memcpy(&items, at, sizeof items); /* `at` points to a pointer of any type. */
    items = realloc(items, wanted * item);
    if (!items)
        return false;
    memcpy(at, &items, sizeof items);
    *cap = wanted;
    return true;
}

bool tt_extend(void *at, size_t *len, size_t *cap, size_t need, size_t item)
{
    if (need > *cap && !tt_grow(at, cap, need, item))
        return false;
    char *items;
    memcpy(&items, at, sizeof items);
    memset(items + *len * item, 0, (need - *len) * item);
    *len = need;
    return true;
}

void tt_buf_printf(tt_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *to = len < 0 ? NULL : tt_buf_room(buf, (size_t)len + 1);
    if (!to) {
        buf->failed = true;
        return;
    }
    va_start(args, format);
    vsnprintf(to, (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
}
