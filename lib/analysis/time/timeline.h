/* Each session's time from its first event to its last, cut into steps at the device's pace and what lies around them.
 */
#ifndef TT_TIME_TIMELINE_H
#define TT_TIME_TIMELINE_H

#include "model/query.h"

/* It begins where the one before it ends. */
typedef struct {
    int64_t end;
    uint32_t step;
    uint8_t cause; /* TT_CAUSE_STARTUP, TT_CAUSE_AFTER or TT_CAUSE_UNRECORDED; or else 0. */
} tt_period;

typedef struct {
    int64_t start;
    TT_VEC(tt_period) periods; /* Empty if the session has no events. */
    bool has_steps;
} tt_session_timeline;

/* For a query that has had a full survey: one for each session. A window's all reach from `from` to `to`. With
 * `on_host`, steps go by their marks alone. NULL when
 * memory runs out. */
tt_session_timeline *tt_timelines_new(const tt_query *query, int64_t from, int64_t to, bool on_host);
void tt_timelines_free(tt_session_timeline *timelines, size_t sessions); /* Accepts NULL. */

#endif
