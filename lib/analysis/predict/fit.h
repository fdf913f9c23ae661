/* Free blocks by size, age and address, for the best fit. Sizes fall into bins, each a short sorted array. */
#ifndef TT_PREDICT_FIT_H
#define TT_PREDICT_FIT_H

#include "base/vec.h"

enum { TT_FIT_BINS = 512 };

typedef struct {
    int64_t size;
    uint64_t address;
    uint32_t age, block;
} tt_fit_entry;

/* Zero-initialised means empty. */
typedef struct {
    uint64_t occupied[TT_FIT_BINS / 64];
    TT_VEC(tt_fit_entry) bins[TT_FIT_BINS];
} tt_fit;

/* Sizes are positive. False when memory runs out. */
bool tt_fit_add(tt_fit *fit, const tt_fit_entry *entry);
/* The entry must be there. */
void tt_fit_remove(tt_fit *fit, const tt_fit_entry *entry);
/* The first that is not before that one, or NULL. It is good until the next change. */
const tt_fit_entry *tt_fit_from(const tt_fit *fit, const tt_fit_entry *key);
const tt_fit_entry *tt_fit_last(const tt_fit *fit);
void tt_fit_free(tt_fit *fit);

static inline const tt_fit_entry *tt_fit_at_least(const tt_fit *fit, int64_t size)
{
    return tt_fit_from(fit, &(tt_fit_entry){.size = size});
}

static inline const tt_fit_entry *tt_fit_after(const tt_fit *fit, tt_fit_entry entry)
{
    entry.block++;
    return tt_fit_from(fit, &entry);
}

#endif
