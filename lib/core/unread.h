/* The inputs that could not be read. A folder often holds notes and scripts too, which are passed over; but a file that
 * is named as a trace beside it is, apart from digits, was meant to be one. */
#ifndef TT_CORE_UNREAD_H
#define TT_CORE_UNREAD_H

#include <tracetool/tracetool.h>

#include "base/intern.h"
#include "util/error.h"

typedef struct {
    char *path, *message;
    tt_status status;
    bool has_failed, is_passed;
} tt_unread_file;

/* Zero-initialised means none. */
typedef struct {
    TT_VEC(tt_unread_file) files;
    tt_interner patterns; /* Of the paths that were read. */
    size_t failures;
} tt_unread;

/* For each input; `why` is NULL if it was read. Fails with `why` if the others are not worth reading. */
tt_status tt_unread_add(tt_trace *trace, const char *path, bool in_folder, bool is_passed, const tt_error *why,
                        tt_error *err);
/* After the last: adds the notes, or fails if none was read. */
tt_status tt_unread_settle(tt_trace *trace, tt_error *err);
void tt_unread_free(tt_unread *unread);

#endif
