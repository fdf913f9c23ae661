/* A capture's life: start, pause, stop, and what becomes of it at load, fork and exit. */
#ifndef TT_CORE_CONTROL_H
#define TT_CORE_CONTROL_H

#include <stdbool.h>

bool tt_control_is_paused(void);
/* Before a thread borrows a ring. Until then a child process has no file and no writer, and a recorder knows nothing of
 * it. */
void tt_control_wake(void);
/* Ends the capture, from any thread, when not even losses could be counted. `error` is an errno value. */
void tt_control_give_up(int error, const char *what);

#endif
