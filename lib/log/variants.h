/* Events with attributes of their own. Each gets a site that has them, so nothing after the reader knows of variants.
 */
#ifndef TT_LOG_VARIANTS_H
#define TT_LOG_VARIANTS_H

#include "format/variants.h"
#include "log/source.h"

typedef struct {
    uint32_t site; /* The log's id of the one that it varies; after tt_variants_apply, the trace's of its own. */
    uint32_t text;
} tt_listed_variant;

typedef struct {
    tt_str values;
    uint64_t hash;
} tt_variant_text;

/* One block's. Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_listed_variant) list;
    TT_VEC(tt_variant_text) texts;
    bool is_malformed;
} tt_block_variants;

/* Enters the sites of the blocks that reach the time `since`, once the source has its names. Events of the others keep
 * the site that they vary. */
tt_status tt_log_read_variants(tt_log_source *source, int64_t since, tt_error *err);
/* From a block's sections, finds each variant's site. Safe on any thread. False when memory runs out. */
bool tt_variants_apply(tt_block_variants *variants, const tt_log_source *source, const tt_bytes *sections);
void tt_variants_free(tt_block_variants *variants);

#endif
