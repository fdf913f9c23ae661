/* The table of `memmap` for a caller that wants few of its maps. Making one takes as long as it has chunks. */
#ifndef TT_MEMORY_MEMMAP_H
#define TT_MEMORY_MEMMAP_H

#include <tracetool/tracetool.h>

#include "base/vec.h"

/* What is known of one allocator's map before it is made. */
typedef struct {
    int64_t time, step;
    bool has_step;
    tt_str sess, allocator;
    uint64_t used;
    size_t chunks; /* Roughly. */
} tt_map_outline;

typedef struct {
    bool (*wants)(void *context, const tt_map_outline *map); /* Called in order of time, as the table is read. */
    void *context;
} tt_map_chooser;

/* The maps at iterations' ends. */
tt_status tt_memmap_chosen(tt_trace *trace, const tt_select *select, tt_map_chooser chooser, tt_table **out,
                           tt_error *err);

#endif
