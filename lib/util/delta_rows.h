/* Rows of integers, with a section of bytes for each field. The first field is a row's context; each other is stored
 * less that of the row before it with the same context, since steps of a kind and cells of a name are much alike. */
#ifndef TT_UTIL_DELTA_ROWS_H
#define TT_UTIL_DELTA_ROWS_H

#include "base/bytes.h"

/* Set `sections`, and zero the rest. Free `latest.at`. */
typedef struct {
    tt_buf *sections;
    TT_VEC(uint64_t) latest; /* By context, the fields of its latest row. Empty it before each table. */
    bool failed;
} tt_delta_writer;

/* Set `sections` and `most_rows`, and zero the rest. Free `latest.at`. */
typedef struct {
    tt_bytes *sections;
    uint64_t most_rows;
    TT_VEC(uint64_t) latest;
    bool invalid;
} tt_delta_reader;

static inline void tt_delta_put(tt_delta_writer *e, size_t section, const uint64_t *fields, size_t count)
{
    e->failed |= !TT_EXTEND(e->latest, (fields[0] + 1) * count);
    if (e->failed)
        return;
    uint64_t *latest = e->latest.at + fields[0] * count;
    tt_buf_varint(&e->sections[section], fields[0]);
    for (size_t i = 1; i < count; i++) {
        tt_buf_varint(&e->sections[section + i], tt_zigzag(fields[i] - latest[i]));
        latest[i] = fields[i];
    }
}

/* False when memory runs out. */
static inline bool tt_delta_begin(tt_delta_reader *d, size_t section, uint64_t rows, size_t contexts, size_t fields)
{
    d->invalid |= rows > d->most_rows || rows > (uint64_t)(d->sections[section].end - d->sections[section].at);
    d->latest.len = 0;
    return d->invalid || TT_EXTEND(d->latest, (contexts + 1) * fields);
}

static inline const uint64_t *tt_delta_take(tt_delta_reader *d, size_t section, size_t contexts, size_t count)
{
    uint64_t context = tt_read_varint(&d->sections[section]);
    d->invalid |= context >= contexts;
    uint64_t *fields = d->latest.at + (d->invalid ? 0 : context * count);
    fields[0] = context;
    for (size_t i = 1; i < count; i++)
        fields[i] += tt_unzigzag(tt_read_varint(&d->sections[section + i]));
    return fields;
}

#endif
