/* What is known of a Chrome trace as a whole: while it is parsed, and for the steps that follow. */
#ifndef TT_READ_CHROME_DOCUMENT_H
#define TT_READ_CHROME_DOCUMENT_H

#include "read/chrome/dialect.h"

/* The byte offsets at which a track's first and last runs of events begin; 0 if it has none. */
typedef struct {
    uint64_t first, last;
} tt_chrome_extent;

typedef struct {
    tt_parsed *source;
    const char *path;
    enum { AT_START, AMONG_MEMBERS, AMONG_EVENTS, AT_END } place;
    bool is_bare_array, has_events, has_schema;
    tt_buf pending; /* What the commits so far have left unread. */
    uint64_t pending_offset;
    size_t stuck_at; /* Its length when it last proved to be incomplete. */
    tt_chrome_counts counts;
    tt_chrome_facts facts;
    TT_VEC(tt_chrome_extent) extents; /* By track, from the source's first. */
    int64_t rank;
    const tt_chrome_dialect *dialect;
} tt_chrome_document;

/* Settles what its events are and whose, and finishes its sources. */
tt_status tt_chrome_finish(tt_chrome_document *doc, tt_error *err);

/* Gives the work that a flow ends at the flow's id, as its correlation id. */
tt_status tt_chrome_join_flows(tt_parsed *source, tt_error *err);

/* If PyTorch's traces of several processes were merged into this one, gives each a source of its own, with its
 * tracks' sessions named. Otherwise `*was_split` is false. */
tt_status tt_chrome_split(tt_chrome_document *doc, bool *was_split, tt_error *err);

#endif
