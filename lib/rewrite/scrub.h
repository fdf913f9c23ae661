/* Takes folders, and the names of hosts and users, out of a text. */
#ifndef TT_REWRITE_SCRUB_H
#define TT_REWRITE_SCRUB_H

#include "base/intern.h"

/* Zero-initialised means that it knows no names. */
typedef struct {
    tt_interner hosts, users;
} tt_scrubber;

/* Each is false when memory runs out. */
bool tt_scrubber_add_host(tt_scrubber *scrubber, tt_str host);
bool tt_scrubber_add_user(tt_scrubber *scrubber, tt_str user);
/* Those whose homes the text has paths in. */
bool tt_scrubber_find_users(tt_scrubber *scrubber, tt_str text);
void tt_scrubber_free(tt_scrubber *scrubber);

/* Appends the text. A path becomes its file's name, or "(path)" if that has no extension. */
void tt_scrub(const tt_scrubber *scrubber, tt_buf *out, tt_str text, bool may_have_paths);
/* What follows the last slash or backslash. */
tt_str tt_file_name(tt_str path);

#endif
