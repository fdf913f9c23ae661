/* Lines of source, numbered once however many sites have them. Place 0 is none. */
#ifndef TT_MEMORY_LOCATIONS_H
#define TT_MEMORY_LOCATIONS_H

#include "core/table.h"
#include "core/trace.h"

typedef struct {
    uint32_t file, function; /* In `texts`. */
    uint32_t line;           /* 0 if only the function is known. */
} tt_location;

typedef struct {
    const tt_names *names;
    tt_interner texts; /* Text 0 is empty. */
    tt_interner all;
    uint32_t *of_site; /* Plus one. */
    tt_buf scratch;
    bool failed; /* Memory ran out, and the functions gave 0. */
} tt_locations;

/* False when memory runs out. Call tt_locations_free either way. */
bool tt_locations_init(tt_locations *places, const tt_names *names);
/* A site's attribute as text. */
uint32_t tt_locations_attribute(tt_locations *places, uint32_t site, tt_str key);
uint32_t tt_locations_learn(tt_locations *places, uint32_t site);

static inline uint32_t tt_location_of(tt_locations *places, uint32_t site)
{
    return TT_LIKELY(places->of_site[site]) ? places->of_site[site] - 1 : tt_locations_learn(places, site);
}

static inline tt_location tt_location_at(const tt_locations *places, uint32_t place)
{
    return *(const tt_location *)(const void *)tt_intern_get(&places->all, place).at;
}

static inline tt_str tt_locations_text(const tt_locations *places, uint32_t text)
{
    return tt_intern_get(&places->texts, text);
}

/* By file, line and function; none comes last. */
int tt_location_order(const tt_locations *places, uint32_t a, uint32_t b);
/* Of a path from any system. */
tt_str tt_last_name(tt_str path);
/* Three cells: file, line and function. For people, a file goes by its last name. */
void tt_put_location(tt_table *table, const tt_locations *places, uint32_t index, bool short_name);
/* Appends "train.py:12", or the function where there is no line. */
void tt_location_words(tt_buf *out, const tt_locations *places, uint32_t index);
void tt_locations_free(tt_locations *places);

#endif
