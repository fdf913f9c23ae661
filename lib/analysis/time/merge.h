/* A profile as a partial result. Sums and histograms add up, and the sets of nodes are joined. */
#ifndef TT_TIME_MERGE_H
#define TT_TIME_MERGE_H

#include "analysis/time/profile.h"
#include "model/partial.h"

typedef struct {
    tt_time_profile profile; /* With `per_sess`, its buckets are the merged trace's sessions. */
    tt_map nodes;
} tt_merged_profile;

/* It was run with `lists_nodes`. */
void tt_profile_write(const tt_time_profile *profile, tt_buf *out);

#endif
