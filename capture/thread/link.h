/* The process's end of the wire to a recorder. Call these between tt_enter and tt_leave. An int is 0 or an errno value.
 * ECONNREFUSED means that the recorder has gone; after any other, a later call may succeed. */
#ifndef TT_THREAD_LINK_H
#define TT_THREAD_LINK_H

#include "base/vec.h"
#include "ring/wire.h"

/* When the library is loaded under a recorder. */
void tt_link_prepare(const tt_wire_address *address);
int tt_link_open(bool narrow);
/* Tells the recorder that the process has stopped in good order. */
void tt_link_close(void);
/* In a forked child: lets go of what is the parent's. */
void tt_link_abandon(void);
bool tt_link_is_open(void);
/* Whether the recorder has said that it reads no more, as it does when the job is over. */
bool tt_link_was_detached(void);

/* These three need no tt_enter. */

/* The page that the recorder shares. Without one it is a private page, which the process's own writer reads. */
tt_wire_page *tt_link_page(void);
tt_heartbeat *tt_link_heartbeat(void);
/* Counts events that there was no ring for. */
void tt_link_lose(uint64_t events);

/* Maps `size` new bytes, lets `prepare` fill them in, and shares them. */
int tt_link_share(tt_wire_kind kind, size_t size, void (*prepare)(void *memory, size_t size), void **out);
/* Asks the recorder to drain the rings. Without `insist`, not if it has been asked already. */
int tt_link_call(bool insist);
/* Returns once the recorder has written all earlier events, or with ETIMEDOUT. */
int tt_link_flush(void);
/* Appends an entry that is made of two pieces. One caller at a time. */
int tt_link_journal(tt_entry_kind kind, tt_str first, tt_str second);

#endif
