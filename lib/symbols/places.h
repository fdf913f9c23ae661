/* The distinct addresses of a trace's stacks, and what each stands for. */
#ifndef TT_SYMBOLS_PLACES_H
#define TT_SYMBOLS_PLACES_H

#include "core/trace.h"

/* How good an answer a place is to "where in my code?". */
typedef enum {
    TT_IN_RUNTIME, /* The runtime of C or C++, its templates and inline functions included. */
    TT_IN_SYSTEM,  /* Another of the system's libraries, or Python's interpreter. */
    TT_IN_UNLINED, /* Other code, built without lines. */
    TT_IN_USER,    /* Other code, with a line or in a file that can no longer be read. */
} tt_place_rank;

typedef struct {
    uint64_t address;
    uint32_t module; /* The string that describes it, as JSON. */
    /* From tt_places_resolve. The strings are JSON; `file` and `line` are 0 unless it is the user's line. */
    tt_place_rank rank;
    uint32_t frames; /* Innermost first, with commas between them. */
    uint32_t function, file, line;
} tt_place;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_place) all;
    tt_map index; /* By address and module. */
} tt_places;

bool tt_places_add(tt_places *places, uint64_t address, uint32_t module);
/* Adds strings to the trace's names, and notes on what could not be read. False when memory runs out. */
bool tt_places_resolve(tt_places *places, tt_trace *trace);
void tt_places_free(tt_places *places);

/* It must have been added. */
static inline const tt_place *tt_places_get(const tt_places *places, uint64_t address, uint32_t module)
{
    return &places->all.at[tt_map_get(&places->index, address, module)];
}

#endif
