/* What the `events` table calls each kind of event, and so what the CSV reader understands. */
#ifndef TT_CORE_EVENT_WORDS_H
#define TT_CORE_EVENT_WORDS_H

#include "format/event.h"

typedef struct {
    const char *start, *end;     /* What the event, or its end, is called. NULL: it has a name of its own. */
    const char *args[TT_VALUES]; /* The values that go into `args`. */
} tt_event_words;

extern const tt_event_words tt_words_of_kind[TT_EV_KINDS];

static inline const tt_event_words *tt_words_for(unsigned kind)
{
    return &tt_words_of_kind[kind > TT_EV_END && !tt_words_of_kind[kind].start ? TT_EV_OTHER : kind];
}

#endif
