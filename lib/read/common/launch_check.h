/* Holds a source's device work against its launches. Profilers drop kernels when their buffers are full, and now and
 * then give one a time that cannot be. */
#ifndef TT_READ_COMMON_LAUNCH_CHECK_H
#define TT_READ_COMMON_LAUNCH_CHECK_H

#include "read/common/parsed.h"

/* Counts the launches that have no kernel, and sets aside the work whose clock is broken. */
tt_status tt_check_launches(tt_parsed *parsed, tt_error *err);

#endif
