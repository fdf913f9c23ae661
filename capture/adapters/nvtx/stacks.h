/* The calling thread's pushed ranges: a stack for each domain. */
#ifndef TT_NVTX_STACKS_H
#define TT_NVTX_STACKS_H

#include <tracetool/capture.h>

/* Both return the range's level from 0, or -1. A zero name counts as a level but is not recorded. */
int tt_nvtx_push(uint32_t domain, tt_name name);
int tt_nvtx_pop(uint32_t domain);

#endif
