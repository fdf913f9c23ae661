/* A program that starts threads without end would give the log a row for each. After the first 1,024, a thread gets a
 * lane instead: a row that threads have one after another. Call these between tt_enter and tt_leave. */
#ifndef TT_RING_LANES_H
#define TT_RING_LANES_H

#include <stdint.h>

enum { TT_OWN_ROWS = 1024, TT_LAST_LANE = UINT16_MAX };

/* For a new thread. 0 if it has a row of its own. Only the last lane can have several threads at once. */
uint16_t tt_lane_take(void);
void tt_lane_give_back(uint16_t lane);
/* In a forked child, which has one thread. */
void tt_lanes_reset(void);

#endif
