/* What an NVTX range's text says. torch.autograd.profiler.emit_nvtx writes one for each op. */
#ifndef TT_READ_COMMON_NVTX_RANGE_H
#define TT_READ_COMMON_NVTX_RANGE_H

#include "read/common/namer.h"

/* Makes the event an op, a step or a scope, with its site and values. */
void tt_name_nvtx_range(tt_namer *namer, tt_str text, tt_event *event);

#endif
