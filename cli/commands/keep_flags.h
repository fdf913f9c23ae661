/* The flags that limit a log's size, for `record` and `thin`. */
#ifndef TT_CLI_COMMANDS_KEEP_FLAGS_H
#define TT_CLI_COMMANDS_KEEP_FLAGS_H

#include <tracetool/keep.h>

#include "message.h"

typedef struct {
    uint64_t max_size, ring;
} tt_size_flags;

#define TT_WHAT_A_SIZE_KEEPS                                                                                         \
    "keep the totals of every step, and the events of the first, the slow, memory peaks, failed requests, a sample " \
    "and the last"

/* For options that have it as `limit`. */
#define TT_FLAG_OF_RING(type) \
    TT_FLAG("ring", SIZE, type, limit.ring, "stay within this size: keep only the latest events", .argument = "SIZE")

static inline tt_status tt_check_size_flags(tt_size_flags given, tt_error *err)
{
    if (given.max_size && given.ring)
        return tt_misuse(err, "--max-size and --ring exclude each other");
    if ((given.max_size | given.ring) && (given.max_size | given.ring) < TT_LEAST_KEPT_SIZE)
        return tt_misuse(err, "%s takes 1MiB or more", given.ring ? "--ring" : "--max-size");
    return TT_OK;
}

static inline void tt_say_for_keeper(void *context, const char *line)
{
    (void)context;
    tt_say(line);
}

static inline tt_keep_opts tt_keep_opts_of(tt_size_flags given)
{
    return (tt_keep_opts){.size = sizeof(tt_keep_opts),
                          .max_size = given.max_size | given.ring,
                          .say = tt_say_for_keeper,
                          .ring = given.ring != 0};
}

#endif
