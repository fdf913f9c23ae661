/* A capture's life: start, pause, stop, and what becomes of it at load, fork and exit. */
#ifndef TT_THREAD_CONTROL_H
#define TT_THREAD_CONTROL_H

#include <stdbool.h>

bool tt_control_is_paused(void);
/* Tells the writer whether there is a pause, for the sake of spans that are reported late. */
void tt_control_tell_of_pause(void);
/* After tt_recording() may have changed: see tt_watch_recording. */
void tt_control_tell_watcher(void);
/* Before a thread borrows a ring. Until then a child process has no file and no writer, and a recorder knows nothing of
 * it. 0, or an errno value after which another call may succeed. */
int tt_control_wake(void);
/* Makes the process known to its recorder, though it has had no event. False if it has none. */
bool tt_control_meet_recorder(void);
/* Ends the capture, from any thread, when not even losses could be counted. `error` is an errno value. */
void tt_control_give_up(int error, const char *what);

#endif
