/* Protobuf messages in a file, walked through a window. A plane's names come after its events, and one message may be
 * most of the file, so they are read at random and only the innermost are held whole.
 *
 * The first failure is kept, and every walk then ends at once. So a run of calls needs one check. */
#ifndef TT_READ_XPLANE_WIRE_H
#define TT_READ_XPLANE_WIRE_H

#include "input/input.h"
#include "util/protobuf.h"

/* Bytes in a message that is held whole. */
enum { TT_WIRE_LONGEST = 32 << 20 };

#define TT_NUMBER_FIELD(number) TT_PROTO_TAG(number, TT_WIRE_VARINT)
#define TT_BYTES_FIELD(number) TT_PROTO_TAG(number, TT_WIRE_BYTES)

typedef struct {
    uint64_t at, end;
} tt_wire_range;

typedef struct {
    uint32_t tag;
    uint64_t value;
    tt_wire_range bytes;
} tt_wire_field;

typedef struct {
    const char *name;
    int fd;
    bool owns_fd;
    uint64_t size;
    tt_buf window;
    uint64_t window_at;
    tt_status status;
    tt_error *err;
} tt_wire;

/* Initialises a zeroed wire. Call tt_wire_close whatever the outcome. */
tt_status tt_wire_open(tt_wire *wire, tt_input *input, tt_error *err);
void tt_wire_close(tt_wire *wire);

/* Takes the next field off `message`. False at its end, or after a failure. */
bool tt_wire_next(tt_wire *wire, tt_wire_range *message, tt_wire_field *field);
/* Whether the next field of the outermost message goes past the end of the file. */
bool tt_wire_is_cut(tt_wire *wire, tt_wire_range rest);
/* The message's last field with this tag; all zeros if it has none. */
tt_wire_field tt_wire_find(tt_wire *wire, tt_wire_range message, uint32_t tag);
/* Valid until the next call on the wire. Empty after a failure. */
tt_str tt_wire_load(tt_wire *wire, tt_wire_range range);

/* These keep a failure, unless there is one already. */
void tt_wire_fail(tt_wire *wire, uint64_t offset, const char *cause);
void tt_wire_need(tt_wire *wire, bool has_memory);
/* For a walk over what tt_wire_load gave last. */
void tt_wire_check(tt_wire *wire, const tt_proto *walked);

#endif
