/* The process's names and metadata. They outlive any one capture, and survive a fork. */
#ifndef TT_CORE_REGISTRY_H
#define TT_CORE_REGISTRY_H

#include "core/ring.h"
#include "format/writer.h"

/* Zero, the empty string, when memory runs out. */
uint32_t tt_registry_string(const char *text);
/* TT_NONE when memory runs out. The signature is tt_drain's. */
uint32_t tt_registry_track(void *unused, tt_ring_context context);

/* Gives the stream the names that these events use, and the metadata set since `*revision`, which it brings up to date.
 * Ids that were never defined do no harm. False when memory runs out. */
bool tt_registry_describe(tt_log_stream *stream, tt_event *events, size_t count, uint64_t *revision);

void tt_registry_before_fork(void);
void tt_registry_after_fork(bool in_child);

#endif
