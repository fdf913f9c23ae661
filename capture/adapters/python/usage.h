/* What the system has given the process, read as steps end: its resident size, and each step's CPU time, wait for a
 * core, page faults and I/O. The loop's lock guards it. */
#ifndef TT_PYTHON_USAGE_H
#define TT_PYTHON_USAGE_H

#include <stdbool.h>

void tt_usage_reset(void);
void tt_usage_begin_step(void);
/* Where steps are short, only some get a reading, and it is then the mean of the steps since the last. */
void tt_usage_end_step(void);
/* Asking for the CPU time lets the system hand the core to another process, so waits gather there. They are no line's
 * doing, and are not sampled. It needs no lock. */
bool tt_usage_is_being_read(void);

#endif
