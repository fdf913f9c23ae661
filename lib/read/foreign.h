/* Files that people take for traces, and that no reader takes. Each is named, with a way to one that is read. */
#ifndef TT_READ_FOREIGN_H
#define TT_READ_FOREIGN_H

#include "util/error.h"

/* What the file is and what to do, worded to follow "it is"; or NULL if it is none of those known. */
const char *tt_foreign_binary(tt_str head);
const char *tt_foreign_text(tt_str head);
/* The kinds of SQLite database, one for each index until NULL, and a table by which each is known. */
const char *tt_foreign_database(size_t index, const char **table);

tt_status tt_refuse_foreign(const char *path, const char *what, tt_error *err);

#endif
