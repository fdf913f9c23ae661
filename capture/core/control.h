/* A capture's life: start, pause, stop, and what becomes of it at load, fork and exit. */
#ifndef TT_CORE_CONTROL_H
#define TT_CORE_CONTROL_H

/* Before a thread borrows a ring. A child process has no file and no writer until then. */
void tt_control_wake(void);
/* A thread can have no ring, so not even its losses could be counted: ends the capture. */
void tt_control_out_of_memory(void);

#endif
