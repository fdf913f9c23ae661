/* One plane's tables of names, and the stats that refer to them. Field numbers are those of xplane.proto. */
#ifndef TT_READ_XPLANE_PLANE_H
#define TT_READ_XPLANE_PLANE_H

#include "read/chrome/xla_spans.h"
#include "read/xplane/wire.h"
#include "util/number.h"

enum { TT_PLANE_ID = 1, TT_PLANE_NAME, TT_PLANE_LINE, TT_PLANE_EVENT_TYPE, TT_PLANE_STAT_TYPE, TT_PLANE_STAT };
/* Of an entry of either table. */
enum { TT_ENTRY_KEY = 1, TT_ENTRY_VALUE };
enum { TT_TYPE_NAME = 2, TT_TYPE_DISPLAY_NAME = 4, TT_TYPE_STAT };
enum { TT_STAT_ID = 1, TT_STAT_REAL, TT_STAT_UNSIGNED, TT_STAT_SIGNED, TT_STAT_TEXT, TT_STAT_BYTES, TT_STAT_REFERENCE };

typedef struct {
    size_t at, len; /* In the plane's `bytes`. */
    uint8_t role;   /* Of a stat. */
} tt_plane_entry;

/* Zero-initialised means empty. */
typedef struct {
    tt_buf bytes;
    TT_VEC(tt_plane_entry) entries;
    tt_map by_id; /* The second key is the table's field. */
} tt_plane;

typedef struct {
    tt_str key;
    tt_xla_role role; /* Dropped if it has no name or no value that can be shown. */
    tt_proto_field value;
} tt_stat;

/* Adds one of the tables of the plane in `message`. A failure goes in the wire. */
void tt_plane_read_table(tt_plane *plane, tt_wire *wire, tt_wire_range message, unsigned table);
/* An event type's message, or a stat type's name. It has no address if there is none. */
tt_str tt_plane_find(const tt_plane *plane, unsigned table, uint64_t id);
void tt_plane_free(tt_plane *plane);

/* `in` is over an XStat, and has the cause if that is not valid. */
tt_stat tt_plane_stat(const tt_plane *plane, tt_proto *in);
/* As the JSON has it. A number is written to `room`. */
tt_str tt_stat_text(const tt_plane *plane, const tt_stat *stat, char room[TT_NUMBER_ROOM]);
bool tt_stat_integer(const tt_plane *plane, const tt_stat *stat, int64_t *value);

#endif
