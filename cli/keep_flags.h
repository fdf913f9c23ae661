/* The flags that limit a log's size, for `record` and `thin`. */
#ifndef TT_CLI_KEEP_FLAGS_H
#define TT_CLI_KEEP_FLAGS_H

#include <tracetool/keep.h>

#include "message.h"

typedef struct {
    uint64_t max_size, ring;
} tt_size_flags;

/* For options that have them as `limit`. */
#define TT_FLAGS_OF_SIZE(type)                                                                                      \
    TT_FLAG("max-size", SIZE, type, limit.max_size,                                                                 \
            "stay within this size, such as 2GiB: keep the totals of every step, and the events of the first, the " \
            "slow, those with a new memory peak, a sample and the last",                                            \
            .argument = "SIZE"),                                                                                    \
        TT_FLAG("ring", SIZE, type, limit.ring, "stay within this size: keep only the latest events",               \
                .argument = "SIZE")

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
    return (tt_keep_opts){sizeof(tt_keep_opts), given.max_size | given.ring, tt_say_for_keeper, NULL, given.ring != 0};
}

#endif
