/* From CUPTI's activity records to spans. Any thread may call these. */
#ifndef TT_CUPTI_DECODE_H
#define TT_CUPTI_DECODE_H

#include "adapters/cupti/library.h"

/* Call it before activity is enabled. `cupti` must stay. */
void tt_decode_begin(const tt_cupti *cupti);
/* Follows CUPTI's clock. Call it several times a second. */
void tt_decode_keep_time(void);
/* Emits the records, and counts as lost those that cannot be placed in time. */
void tt_decode(uint8_t *buffer, size_t size);
/* Counts records as lost. */
void tt_decode_lose(uint64_t records);

#endif
