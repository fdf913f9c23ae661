/* The process's names and metadata. They outlive any one capture, and survive a fork. */
#ifndef TT_THREAD_REGISTRY_H
#define TT_THREAD_REGISTRY_H

#include "writer/name_table.h"

/* Zero, the empty string, when memory runs out. */
uint32_t tt_registry_string(const char *text);

/* For the writer's thread. NULL, with nothing to unlock, when memory runs out. */
tt_name_table *tt_registry_lock(void);
void tt_registry_unlock(void);

/* Copies everything into the link's journal, now and from now on. */
void tt_registry_share(void);
/* Whether some of it could not be shared yet, as for want of a descriptor. */
bool tt_registry_is_behind(void);
/* Tries again, unless it has just done so and need not `insist`. */
void tt_registry_catch_up(bool insist);

void tt_registry_before_fork(void);
void tt_registry_after_fork(bool in_child);

#endif
