/* XPlane, the format of XLA's profiler: the *.xplane.pb of JAX, TensorFlow 2 and TPUs. */
#ifndef TT_READ_XPLANE_XPLANE_H
#define TT_READ_XPLANE_XPLANE_H

#include "core/trace.h"
#include "input/input.h"

/* Takes neither text nor a Perfetto trace, which may start with the same byte. */
bool tt_is_xplane(tt_str head);
tt_status tt_read_xplane(tt_trace *trace, tt_input *input, tt_error *err);

#endif
