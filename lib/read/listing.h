/* From paths and folders to the files in them. */
#ifndef TT_READ_LISTING_H
#define TT_READ_LISTING_H

#include "util/error.h"

typedef enum { TT_NO_COPY, TT_EARLIER_RUN, TT_COPY_OF_RUN } tt_copy_kind;

typedef struct {
    char *path;
    char *experiment[2]; /* A Salus experiment is a folder of two logs, of which either may be missing. */
    bool in_folder;
    bool is_passed; /* A link to what is listed already, no plain file, or what `copy` says. */
    tt_copy_kind copy;
    bool is_stream; /* It can be read only once. */
    size_t given;   /* The index of the path that it came from. */
} tt_listed;

typedef TT_VEC(tt_listed) tt_listing;

/* Call tt_listing_free whatever the outcome. */
tt_status tt_list(const char *const *paths, size_t count, tt_listing *out, tt_error *err);
size_t tt_count_originals(const tt_listing *listing);
/* Tells of the earlier runs and the copies that were passed over. */
void tt_note_copies(const tt_listing *listing, tt_notes *notes);
void tt_listing_free(tt_listing *listing);
const char *tt_base_name(const char *path);

#endif
