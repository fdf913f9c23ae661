/* Device kernels' names, for a terminal. What tells them apart is in the middle, where it would be cut out. */
#ifndef TT_TABLES_BRIEF_H
#define TT_TABLES_BRIEF_H

#include "base/vec.h"

/* Appends it without its types, parameters and settings. Any other name is appended as it is. `name` must have a NUL
 * after it. */
void tt_add_brief_name(tt_buf *out, tt_str name);

#endif
