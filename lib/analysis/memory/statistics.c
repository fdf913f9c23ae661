#include "analysis/memory/statistics.h"

#include <stdio.h>
#include <tracetool/suggest.h>

const char *const tt_quantity_names[] = {"allocation",      "segment",        "active",       "inactive_split",
                                         "allocated_bytes", "reserved_bytes", "active_bytes", "inactive_split_bytes",
                                         "requested_bytes"};
const char *const tt_pool_names[] = {"all", "small_pool", "large_pool"};
const char *const tt_measure_names[] = {"current", "peak", "allocated", "freed"};

static tt_status parse_part(const char *name, const char **rest, const char *const *words, size_t count, uint8_t *out,
                            tt_error *err)
{
    char part[64];
    size_t len = words == tt_measure_names ? strlen(*rest) : strcspn(*rest, ".");
    snprintf(part, sizeof part, "%.*s", (int)TT_MIN(len, sizeof part), *rest);
    *rest += len + ((*rest)[len] == '.');
    const char *nearest = NULL;
    for (*out = 0; *out < count; ++*out) {
        if (strcmp(part, words[*out]) == 0)
            return TT_OK;
        nearest = tt_suggest(part, words[*out], nearest);
    }
    if (nearest)
        return tt_fail(err, TT_BAD_ARGUMENT, "there is no statistic '%s'; did you mean '%s' for '%s'?", name, nearest,
                       part);
    return tt_fail(err, TT_BAD_ARGUMENT,
                   "there is no statistic '%s'; a name is STAT.POOL.MEASURE, as in active_bytes.all.peak, from the "
                   "rows and columns of 'tracetool memory --stats'",
                   name);
}

tt_status tt_statistic_parse(const char *name, tt_statistic *out, tt_error *err)
{
    const char *rest = name;
    TT_TRY(parse_part(name, &rest, tt_quantity_names, TT_QUANTITIES, &out->quantity, err));
    TT_TRY(parse_part(name, &rest, tt_pool_names, TT_POOLS, &out->pool, err));
    return parse_part(name, &rest, tt_measure_names, TT_MEASURES, &out->measure, err);
}
