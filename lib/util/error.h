/* Errors are worded once, where the place is known, and passed up unchanged. */
#ifndef TT_UTIL_ERROR_H
#define TT_UTIL_ERROR_H

#include <tracetool/status.h>

#include "util/notes.h"

#define TT_TRY(call)               \
    do {                           \
        tt_status tried_ = (call); \
        if (tried_ != TT_OK)       \
            return tried_;         \
    } while (0)

/* Unless `file` is NULL, the message begins "FILE: ". */
void tt_word_error(tt_error *err, tt_status status, const char *file, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Macros, so that compilers and analysers see that the result is `status`. */
#define tt_fail(err, status, ...) (tt_word_error(err, status, NULL, __VA_ARGS__), status)
#define tt_fail_in(err, status, file, ...) (tt_word_error(err, status, file, __VA_ARGS__), status)
#define tt_no_memory(err) tt_fail(err, TT_NO_MEMORY, "out of memory")
/* A call that has no tt_error returns false when memory runs out, or else sets `failed` in what it was building. */
#define TT_NEED(ok, err)              \
    do {                              \
        if (TT_UNLIKELY(!(ok)))       \
            return tt_no_memory(err); \
    } while (0)

/* Passes on an error that was worded earlier. */
static inline tt_status tt_fail_as(tt_error *err, const tt_error *why)
{
    if (err)
        *err = *why;
    return why->status;
}

/* Copies a caller's size-tagged options into `ours`, as far as they go. Refuses set fields that this release lacks. */
tt_status tt_take_options(void *ours, size_t size, const void *theirs, tt_error *err);

#endif
