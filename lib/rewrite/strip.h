/* A copy of a trace's names with nothing that tells whose it is: no source text, folders, hosts or users. What is not
 * known to be harmless is left out. */
#ifndef TT_REWRITE_STRIP_H
#define TT_REWRITE_STRIP_H

#include "core/trace.h"
#include "rewrite/scrub.h"

/* Zero-initialised means empty. */
typedef struct {
    const tt_trace *trace;
    tt_names names;  /* Its tracks and phases have the trace's numbers. */
    uint32_t *sites; /* For each of the trace's sites: the copy's, plus one. */
    tt_scrubber scrubber;
    tt_buf text;
    TT_VEC(tt_attr) attrs;
    tt_interner left_out; /* The keys of the facts and attributes that were left out. */
} tt_stripper;

/* Each bool is false when memory runs out. Call tt_stripper_free either way. */
bool tt_stripper_init(tt_stripper *stripper, const tt_trace *trace);
/* Gives the events the copy's sites. */
bool tt_strip_events(tt_stripper *stripper, tt_event *events, size_t count);
/* Leaves what is to be kept of the fact's value in `text`, or sets `*is_kept` to false. */
bool tt_strip_fact(tt_stripper *stripper, tt_str key, tt_str value, bool *is_kept);
/* Notes the facts and attributes that were left out. */
void tt_stripper_note(const tt_stripper *stripper, tt_notes *notes);
void tt_stripper_free(tt_stripper *stripper);

#endif
