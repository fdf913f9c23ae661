/* The parts of each cause's time: which op or range it was in, and at which line. They are rows of a profile, so that a
 * log's totals keep them as they do ops. */
#ifndef TT_TIME_PARTS_H
#define TT_TIME_PARTS_H

#include "analysis/time/profile.h"

#define TT_WAIT_FOR_WORKERS "waiting for workers"
#define TT_STOPPING_WORKERS "stopping workers"

/* Any text may be empty. */
typedef struct {
    tt_cause cause;
    bool in_op;
    tt_str what;    /* An op, a kernel or a range. */
    tt_str line;    /* "train.py:12 in step" */
    tt_str library; /* The function that the line had called in a package; "import" while it imports. */
} tt_part;

/* Whether a profile's name is a part's, as against an op's or a gap's. */
bool tt_is_part(tt_str name);
/* TT_NO_CAUSE for any other name, as one is that a lack of memory has cut. */
static inline tt_cause tt_cause_of_part(tt_str name)
{
    return tt_is_part(name) ? (tt_cause)(name.at[1] - 'a') : TT_NO_CAUSE;
}

/* Its texts point into `name`. */
tt_part tt_part_named(tt_str name);
void tt_add_part_name(tt_buf *out, tt_part part);
/* Appends it for people, as "aten::sort at train.py:12 in accuracy". */
void tt_add_part_words(tt_buf *out, tt_part part);

static inline tt_part tt_part_of_row(const tt_time_profile *parts, const tt_profile_row *row)
{
    return tt_part_named(tt_profile_name(parts, row->key));
}

static inline bool tt_part_imports(tt_part part)
{
    return tt_str_equal(part.library, TT_STR("import"));
}

typedef struct {
    int64_t time, on_device;
    const tt_profile_row *largest; /* Of those with a name; or NULL. */
} tt_cause_sum;

/* Adds a row of an account's parts to the sum for its cause, and gives that. */
tt_cause tt_add_to_cause(tt_cause_sum sums[TT_CAUSES], const tt_time_profile *parts, const tt_profile_row *row);

/* Sets the line and the library of a part from a sample's site. They point into `scratch`. */
void tt_place_part(tt_part *part, const tt_names *names, uint32_t sample, tt_buf *scratch);

#endif
