/* Finds the launches of graphs that begin a step. One step may replay many graphs, so a launch begins one only if it is
 * the first since something was copied back to the host, or replays the graph that began the step before. */
#ifndef TT_MODEL_REPLAYS_H
#define TT_MODEL_REPLAYS_H

#include "model/context.h"

typedef struct {
    int64_t time;
    uint64_t graph; /* A hash of its work, since not every trace has ids. */
    uint32_t session, track;
    bool is_read_back; /* In place of a launch. */
} tt_replay_launch;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_replay_launch) launches;
    tt_map by_number;
    TT_VEC(uint64_t) hash_of_site; /* Odd for a copy to the host; 0 until it is known. */
} tt_replays;

/* Takes every event of one pass. False when memory runs out. */
bool tt_replays_see(tt_replays *replays, const tt_names *names, const tt_event *event, const tt_context *context,
                    uint32_t session);
/* Leaves only the launches that begin a step, by session and time. */
void tt_replays_choose(tt_replays *replays);
void tt_replays_free(tt_replays *replays);

#endif
