/* The runtime's and the driver's functions: their names, and which are worth recording. */
#ifndef TT_CUPTI_CALLS_H
#define TT_CUPTI_CALLS_H

#include <tracetool/capture.h>

#include "adapters/cupti/library.h"

/* Zero for one that is left out. One thread at a time. */
tt_name tt_call_name(const tt_cupti *cupti, bool of_driver, CUpti_CallbackId id);
/* Spares the program the cost of tracing those, where CUPTI allows. Call it after enabling the two kinds. */
void tt_calls_mute(const tt_cupti *cupti);

#endif
