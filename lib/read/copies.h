/* A folder's run is read once: without earlier runs that were set aside, copies of it, and what was made from it. */
#ifndef TT_READ_COPIES_H
#define TT_READ_COPIES_H

#include "read/listing.h"

/* Marks those among the entries, which are all that one folder has led to. */
tt_status tt_pass_over_copies(tt_listed *entries, size_t count, tt_error *err);

#endif
