/* The statistics of torch.cuda.memory_stats: nine quantities, by three pools, by four measures. */
#ifndef TT_MEMORY_STATISTICS_H
#define TT_MEMORY_STATISTICS_H

#include "model/blocks.h"
#include "util/error.h"
#include "util/sums.h"

typedef enum {
    TT_Q_ALLOCATION,
    TT_Q_SEGMENT,
    TT_Q_ACTIVE,
    TT_Q_INACTIVE_SPLIT,
    TT_Q_ALLOCATED_BYTES,
    TT_Q_RESERVED_BYTES,
    TT_Q_ACTIVE_BYTES,
    TT_Q_INACTIVE_SPLIT_BYTES,
    TT_Q_REQUESTED_BYTES,
    TT_QUANTITIES,
} tt_quantity;

typedef enum { TT_M_CURRENT, TT_M_PEAK, TT_M_ALLOCATED, TT_M_FREED, TT_MEASURES } tt_memory_measure;

extern const char *const tt_quantity_names[TT_QUANTITIES], *const tt_pool_names[TT_POOLS],
                                                               *const tt_measure_names[TT_MEASURES];

typedef struct {
    uint8_t quantity, pool, measure;
} tt_statistic;

/* From a name such as "active_bytes.all.peak". */
tt_status tt_statistic_parse(const char *name, tt_statistic *out, tt_error *err);

/* Of one block. No machine has more, and the sizes in one segment then add up without overflow. */
#define TT_MOST_BYTES (INT64_C(1) << 56)

#endif
