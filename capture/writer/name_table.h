/* One process's names, metadata and threads, as its writer needs them. Not thread-safe. */
#ifndef TT_WRITER_NAME_TABLE_H
#define TT_WRITER_NAME_TABLE_H

#include "format/writer.h"
#include "ring/ring.h"

typedef struct {
    uint32_t key;
    uint64_t revision;
    char *value; /* Not interned, so that replacing it frees it. */
} tt_fact;

/* Initialise `names`, set `pid` and zero the rest. */
typedef struct {
    tt_names names;
    uint32_t pid;
    tt_map tracks;             /* Track ids by ring context. */
    tt_map by_thread;          /* Each thread's latest track, and each device stream's. */
    TT_VEC(uint32_t) in_lanes; /* The latest threads that had a lane, in a circle. `by_thread` forgets earlier ones. */
    TT_VEC(uint32_t) thread_of_lane;
    uint64_t lane_changes;
    bool lacks_names;  /* An event whose name is not there is lost. Otherwise its id was never defined. */
    tt_map lost_spans; /* Open spans whose beginning was lost for want of a name. */
    TT_VEC(tt_fact) facts;
    tt_map fact_by_key;
    uint64_t revision;
} tt_name_table;

void tt_name_table_free(tt_name_table *table);
/* For a forked child, whose tracks name another process. */
void tt_name_table_adopt(tt_name_table *table, uint32_t pid);

/* NULL if it has none. */
const char *tt_name_table_fact(const tt_name_table *table, uint32_t key);
/* False when memory runs out. */
bool tt_name_table_set_fact(tt_name_table *table, uint32_t key, tt_str value);

/* These two give TT_NONE when memory runs out. */
uint32_t tt_name_table_track(tt_name_table *table, tt_ring_context context);
/* For an event that one thread reports about another, or about a stream of its site's device. */
uint32_t tt_name_table_track_about(tt_name_table *table, unsigned kind, uint32_t site, uint32_t thread);

/* Gives the stream the names that these events use, and the metadata set since `*revision`, which it brings up to date.
 * Ids that were never defined do no harm. False when memory runs out. */
bool tt_name_table_describe(tt_name_table *table, tt_log_stream *stream, tt_event *events, size_t count,
                            uint64_t *revision);

#endif
