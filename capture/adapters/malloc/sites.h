/* One name for each distinct stack. These keep errno, and take a lock only for a stack that is new. */
#ifndef TT_MALLOC_SITES_H
#define TT_MALLOC_SITES_H

#include <tracetool/capture.h>

#include "adapters/malloc/walk.h"

/* Reads the environment. The defaults hold until then. */
void tt_sites_configure(void);
/* The allocator's name, with the stack from `caller` outwards, for a request of `size` bytes. */
tt_name tt_site_of(const tt_frame *caller, size_t size);
/* The allocator's name with no stack. */
tt_name tt_site_unknown(void);

#endif
