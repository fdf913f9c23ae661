/* One period of recording: CUPTI's settings, and the thread that collects from it. One caller at a time. */
#ifndef TT_CUPTI_SESSION_H
#define TT_CUPTI_SESSION_H

#include "adapters/cupti/library.h"

/* Both must stay. Safe within cuInit. */
bool tt_session_begin(const tt_driver *driver, const tt_cupti *cupti, bool is_light, tt_why *why);
/* Collects the last records and undoes the settings. False if another profiler turns out to have taken over. */
bool tt_session_end(void);
/* As tt_session_end, but it leaves the settings, and gives up if CUPTI hangs, as when a signal handler calls exit. */
bool tt_session_end_at_exit(void);

#endif
