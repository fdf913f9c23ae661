/* The runtime's and the driver's functions: their names, and which of them are traced. */
#ifndef TT_CUPTI_CALLS_H
#define TT_CUPTI_CALLS_H

#include <tracetool/capture.h>

#include "adapters/cupti/library.h"

typedef struct {
    tt_name name; /* Zero for one that is left out. */
    bool waits;   /* It makes a record of synchronisation, and is no poll. */
} tt_call;

/* Chooses the calls to trace. `cupti` must stay. One thread at a time, as for the next two. */
CUptiResult tt_calls_begin(const tt_cupti *cupti, bool is_light);
/* Does nothing before CUDA 12.5, where all calls are traced from the beginning to the end. */
void tt_calls_switch(bool on);
void tt_calls_end(void);

/* One thread at a time. */
tt_call tt_call_of(bool of_driver, CUpti_CallbackId id);

#endif
