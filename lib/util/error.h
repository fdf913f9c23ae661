/* Errors are worded once, where the place is known, and passed up unchanged. */
#ifndef TT_UTIL_ERROR_H
#define TT_UTIL_ERROR_H

#include <tracetool/status.h>

#include "base/vec.h"

#define TT_TRY(call)               \
    do {                           \
        tt_status tried_ = (call); \
        if (tried_ != TT_OK)       \
            return tried_;         \
    } while (0)

void tt_word_error(tt_error *err, tt_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* A macro, so that compilers and analysers see that the result is `status`. */
#define tt_fail(err, status, ...) (tt_word_error(err, status, __VA_ARGS__), status)
#define tt_no_memory(err) tt_fail(err, TT_NO_MEMORY, "out of memory")
/* For the calls that return false when memory runs out. */
#define TT_NEED(ok, err)              \
    do {                              \
        if (TT_UNLIKELY(!(ok)))       \
            return tt_no_memory(err); \
    } while (0)

/* Where a caller cannot be told that memory ran out, as with a note, it is counted for the whole process. Work that
 * began at a lower count then fails, in place of giving an answer with a hole in it. */
void tt_count_shortage(void);
uint64_t tt_shortages(void);
/* Returns `ran_out`. */
static inline bool tt_shortage_if(bool ran_out)
{
    if (TT_UNLIKELY(ran_out))
        tt_count_shortage();
    return ran_out;
}

/* Copies a caller's size-tagged options into `ours`, as far as they go. Refuses set fields that this release lacks. */
tt_status tt_take_options(void *ours, size_t size, const void *theirs, tt_error *err);

/* Sentences for people. Zero-initialised means none. */
typedef TT_VEC(char *) tt_notes;

/* A note that is there already is not added again; one for which there is no memory is a shortage. */
void tt_note(tt_notes *notes, const char *format, ...) __attribute__((format(printf, 2, 3)));
void tt_notes_copy(tt_notes *to, const tt_notes *from);
void tt_notes_free(tt_notes *notes);

static inline const char *tt_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
