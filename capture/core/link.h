/* The process's end of the wire to a recorder. Call these between tt_enter and tt_leave. An int is 0 or an errno value,
 * and ECONNREFUSED means that the recorder has gone. */
#ifndef TT_CORE_LINK_H
#define TT_CORE_LINK_H

#include "core/wire.h"
#include "format/vec.h"

int tt_link_open(const tt_wire_address *address, bool narrow);
/* Tells the recorder that the process has stopped in good order. */
void tt_link_close(void);
/* Tells the recorder, if there is one, that the process has steps for its helpers to follow. */
void tt_link_claim_steps(void);
/* Whether the job's owner has paused it. Needs no tt_enter. */
bool tt_link_may_rest(void);
/* In a forked child: lets go of what is the parent's. */
void tt_link_abandon(void);
bool tt_link_is_open(void);
/* Whether the recorder has said that it reads no more, as it does when the job is over. */
bool tt_link_was_dismissed(void);

/* Maps `size` new bytes, lets `prepare` fill them in, and shares them. */
int tt_link_share(tt_wire_kind kind, size_t size, void (*prepare)(void *memory, size_t size), void **out);
/* Asks the recorder to drain the rings. Without `insist`, not if it has been asked already. */
int tt_link_call(bool insist);
/* Returns once the recorder has written all earlier events. */
int tt_link_flush(void);
/* Appends an entry that is made of two pieces. One caller at a time. */
int tt_link_journal(tt_entry_kind kind, tt_str first, tt_str second);

/* How long to wait for the recorder before asking whether it is still there. */
#define TT_LINK_PATIENCE_NS INT64_C(200000000)

#endif
