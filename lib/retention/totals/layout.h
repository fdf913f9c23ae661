/* The sections of a block of totals. Between encode.c and decode.c. */
#ifndef TT_RETENTION_TOTALS_LAYOUT_H
#define TT_RETENTION_TOTALS_LAYOUT_H

#include "retention/totals/range.h"

/* The fields of each table of delta rows. */
enum { GROUP_ROLE, GROUP_TRACK, GROUP_MARK, GROUP_SIGNATURE, GROUP_FIELDS };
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
enum { STEP_OVERHANG = 9 };                       /* Where the rest begin. */
/* The first is twice the name, plus one for an amount. */
enum { FIGURE_NAME, FIGURE_STEP, FIGURE_LEVELS, FIGURE_FIELDS = FIGURE_LEVELS + TT_LEVELS };

enum {
    SECTION_COUNTS,
    SECTION_TEXTS,
    SECTION_GROUPS,
    SECTION_STEPS = SECTION_GROUPS + GROUP_FIELDS,
    SECTION_CELLS = SECTION_STEPS + STEP_FIELDS,
    SECTION_FIGURES = SECTION_CELLS + TT_CELL_SECTIONS,
    SECTIONS = SECTION_FIGURES + FIGURE_FIELDS,
};

#endif
