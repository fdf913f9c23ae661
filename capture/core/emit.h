/* The hot path: everything in the public header that records an event. */
#ifndef TT_CORE_EMIT_H
#define TT_CORE_EMIT_H

/* Before a new log: spans that are open now began in another, and will write no end. */
void tt_disown_open_spans(void);

#endif
