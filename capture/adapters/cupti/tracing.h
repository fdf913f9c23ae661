/* What CUPTI traces: the level's kinds and calls while anything is being recorded, and next to nothing otherwise. */
#ifndef TT_CUPTI_TRACING_H
#define TT_CUPTI_TRACING_H

#include "adapters/cupti/library.h"

/* `cupti` must stay. After a failure, call tt_tracing_end. */
bool tt_tracing_begin(const tt_cupti *cupti, bool is_light, tt_why *why);
/* Brings CUPTI in line with tt_recording(). The capture calls it at each pause and at the edges of chosen steps. */
void tt_tracing_follow(void);
/* Undoes every setting. */
void tt_tracing_end(void);
/* Leaves the settings as they are, from now on. */
void tt_tracing_leave(void);

#endif
