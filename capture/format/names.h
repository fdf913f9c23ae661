/* The dictionary that events' integers point into. Not thread-safe: its owner locks it. */
#ifndef TT_FORMAT_NAMES_H
#define TT_FORMAT_NAMES_H

#include "base/intern.h"

enum {
    TT_MAX_STRING = 8 << 20, /* Bytes in one name or attribute value, and in all of a site's together. */
    TT_MAX_ATTRS = 4096,     /* Attributes of one site. */
    TT_MAX_PHASES = 4096,
};

/* Every uint32_t in these structs but `process`, `flags` and the count is a string id. String 0 is empty. */
typedef struct {
    uint32_t key, json;
} tt_attr;

/* All that repeats from one occurrence of an event to the next. Site 0 is empty. */
typedef struct {
    uint32_t name;
    uint32_t type;     /* An op's kernel, where that is not its name. */
    uint32_t category; /* As the source gave it. */
    uint32_t device;
    uint32_t attr_count; /* The attributes follow the interned struct: see tt_site_attrs. */
} tt_site;

/* One thread's, or one device stream's, part in one session. */
typedef struct {
    uint32_t sess;
    uint32_t thread;
    uint32_t label;   /* The thread's name for people. */
    uint32_t group;   /* The operating system's or the trace's process id. */
    uint32_t process; /* The toolkit's index of the source; not stored in a log. */
} tt_track;

enum {
    TT_PHASE_COLUMN = 1,     /* `pivot` has a column for it, in the order of declaration. */
    TT_PHASE_KEEP_FIRST = 2, /* Where it repeats, the first time counts, not the last. */
};

typedef struct {
    uint32_t name;
    uint32_t interval; /* What the time from this column to the next is called; empty if it has no meaning. */
    uint32_t flags;
} tt_phase_def;

typedef struct {
    tt_interner strings;
    tt_interner sites;
    TT_VEC(tt_track) tracks;
    TT_VEC(tt_phase_def) phases;
} tt_names;

/* False when memory runs out. Call tt_names_free either way. */
bool tt_names_init(tt_names *names);
void tt_names_free(tt_names *names);

/* These return an id, the same for the same content, or TT_NONE when memory runs out or a limit is passed. */
uint32_t tt_names_add_string(tt_names *names, tt_str text);
/* A TT_NONE in any field gives TT_NONE, so a caller may check once. */
uint32_t tt_names_add_site(tt_names *names, tt_site site, const tt_attr *attrs);
/* Phases with one name are one phase, with the flags of both. */
uint32_t tt_names_add_phase(tt_names *names, tt_phase_def phase);
/* Always a new track. */
uint32_t tt_names_add_track(tt_names *names, tt_track track);

size_t tt_site_text_size(const tt_names *names, tt_site site, const tt_attr *attrs);

static inline tt_str tt_names_string(const tt_names *names, uint32_t id)
{
    return tt_intern_get(&names->strings, id);
}

static inline const tt_site *tt_names_site(const tt_names *names, uint32_t id)
{
    return (const tt_site *)(const void *)tt_intern_get(&names->sites, id).at;
}

/* An allocator is known by its name and its device. */
static inline uint64_t tt_allocator_key(const tt_site *site)
{
    return (uint64_t)site->device << 32 | site->name;
}

static inline const tt_attr *tt_site_attrs(const tt_site *site)
{
    return (const tt_attr *)(site + 1);
}

#endif
