/* The compiled programs that an XPlane holds, for their ops' shapes, flops and bytes. */
#ifndef TT_READ_XPLANE_HLO_H
#define TT_READ_XPLANE_HLO_H

#include "read/chrome/xla_spans.h"
#include "read/xplane/wire.h"

typedef struct {
    int64_t flops, bytes;
    uint32_t types, dims; /* In `texts`. */
} tt_hlo_op;

/* Zero-initialised means none. */
typedef struct {
    tt_interner texts;
    TT_VEC(tt_hlo_op) ops;
    tt_map by_name; /* By the program's id and the text of the op's name. */
} tt_hlo_programs;

/* `proto` is an HloProto. A failure goes in the wire. */
void tt_hlo_add_program(tt_hlo_programs *programs, tt_wire *wire, uint64_t id, tt_wire_range proto);
/* A tt_xla_cost_finder. */
bool tt_hlo_find_cost(void *programs, tt_str program, tt_str op, tt_xla_cost *cost);
void tt_hlo_programs_free(tt_hlo_programs *programs);

#endif
