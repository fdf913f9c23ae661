/* Going over a parsed source's events again, for what is known only once all have been read. They come in order of
 * time and as the reader gave them: a span has its length, and times lack the source's base. */
#ifndef TT_READ_COMMON_REVISE_H
#define TT_READ_COMMON_REVISE_H

#include "read/common/parsed.h"

typedef tt_status (*tt_event_visit)(void *context, tt_event *event, tt_error *err);

#define TT_WORK_KINDS (TT_KIND_BIT(TT_EV_KERNEL) | TT_KIND_BIT(TT_EV_COPY) | TT_KIND_BIT(TT_EV_FILL))

/* Shows the events of these kinds. */
tt_status tt_parsed_each(tt_parsed *parsed, uint64_t kinds, tt_event_visit visit, void *context, tt_error *err);
/* Replaces each event by what `change` leaves of it; kind 0 drops it. It goes to the source of its track, which is
 * this one or a parsed source that was added after it. */
tt_status tt_parsed_revise(tt_parsed *parsed, tt_event_visit change, void *context, tt_error *err);

#endif
