/* The events of capture.h. */
#ifndef TT_THREAD_EMIT_H
#define TT_THREAD_EMIT_H

#include <stdbool.h>

/* A TT_RING_PAUSE or a TT_RING_GATE. */
void tt_emit_switch(unsigned kind, bool on);
/* Before a new log: spans that are open now began in another, and will write no end. */
void tt_disown_open_spans(void);

#endif
