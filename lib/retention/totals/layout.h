/* The sections of a block of totals. Between encode.c and decode.c. */
#ifndef TT_RETENTION_TOTALS_LAYOUT_H
#define TT_RETENTION_TOTALS_LAYOUT_H

#include "retention/totals/range.h"

/* The fields of each table. The first is a row's context; each other is stored less that of the row before it with the
 * same context, since steps of a kind and cells of a name are much alike. */
enum { GROUP_ROLE, GROUP_TRACK, GROUP_MARK, GROUP_LIKENESS, GROUP_FIELDS };
enum {
    STEP_GROUP,
    STEP_NUMBER, /* Less that of the row before. */
    STEP_PAUSE,  /* From the end of the row before. */
    STEP_LENGTH,
    STEP_FLAGS,
    STEP_OPS,
    STEP_KERNELS,
    STEP_DEVICE_EVENTS,
    STEP_MORE,
    STEP_REACH,
    STEP_FETCHING,
    STEP_GIVEN_KIND,
    STEP_TYPES,
    STEP_BACKWARD = STEP_TYPES + 2,
    STEP_ATTENDS_ONE,
    STEP_ATTENDS_MANY,
    STEP_DETACHES,
    STEP_FIELDS
};
enum { STEP_STARTED = 1, STEP_ENDED = 2, STEP_UNUSUAL = 4, STEP_BEGINS_DETACHING = 8, STEP_ENDS_DETACHING = 16 };
enum { STEP_FIRST_PASS = 5, STEP_LAST_PASS = 7 }; /* Where two bits of the flags begin. */
enum {
    CELL_NAME,
    CELL_OWNER, /* Less that of the row before. */
    CELL_FLAGS,
    CELL_CALLS,
    CELL_SELF,
    CELL_INNER,
    CELL_GPU,
    CELL_FLOPS,
    CELL_BYTES,
    CELL_FLOP_HOST, /* These two less the total and the device time, where there are flops. */
    CELL_FLOP_GPU,
    CELL_NODES,
    CELL_SHAPES,
    CELL_FIELDS
};
enum { CELL_IMPL = 15, CELL_IS_OP = 16, CELL_HAS_LENGTHS = 32 };
/* The first is twice the name, plus one for an amount. */
enum { FIGURE_NAME, FIGURE_STEP, FIGURE_LEVELS, FIGURE_FIELDS = FIGURE_LEVELS + TT_LEVELS };

enum {
    SECTION_COUNTS,
    SECTION_TEXTS,
    SECTION_GROUPS,
    SECTION_STEPS = SECTION_GROUPS + GROUP_FIELDS,
    SECTION_CELLS = SECTION_STEPS + STEP_FIELDS,
    SECTION_LENGTHS = SECTION_CELLS + CELL_FIELDS,
    SECTION_FIGURES,
    SECTIONS = SECTION_FIGURES + FIGURE_FIELDS,
};

/* By context, the fields of its latest row. */
typedef TT_VEC(uint64_t) tt_latest_rows;

#endif
