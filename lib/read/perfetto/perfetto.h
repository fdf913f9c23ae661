/* Perfetto's protobuf traces. */
#ifndef TT_READ_PERFETTO_PERFETTO_H
#define TT_READ_PERFETTO_PERFETTO_H

#include "core/trace.h"
#include "input/input.h"

/* Text with a blank first line, and an XPlane, start with the same byte. It takes neither. */
bool tt_is_perfetto(tt_str head);
/* Whether `tracetool export` wrote it. */
bool tt_is_perfetto_export(tt_str head);
tt_status tt_read_perfetto(tt_trace *trace, tt_input *input, tt_error *err);

#endif
