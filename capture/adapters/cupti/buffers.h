/* The buffers that CUPTI borrows to fill with records. */
#ifndef TT_CUPTI_BUFFERS_H
#define TT_CUPTI_BUFFERS_H

#include "adapters/cupti/library.h"

/* Registers our callbacks. `cupti` must stay. */
CUptiResult tt_buffers_offer(const tt_cupti *cupti);
/* Call it five times a second, so that the size of buffers follows the rate of records. */
void tt_buffers_end_period(void);
/* Frees those that are kept for reuse. */
void tt_buffers_release(void);
/* Whether CUPTI has any of ours. */
bool tt_buffers_are_lent(void);
/* How often CUPTI has asked for or returned one. */
uint64_t tt_buffers_traffic(void);
/* Puts the number of records that CUPTI has dropped in the log. */
void tt_buffers_count_dropped(void);

#endif
