/* From the evidence to tips: when each is worth giving, what it would save, and its words. */
#ifndef TT_TIPS_RULES_H
#define TT_TIPS_RULES_H

#include "analysis/tips/verdicts.h"
#include "analysis/tips/watch.h"

/* Adds the tip if it applies. */
void tt_judge(const tt_watch *watch, tt_tip tip, tt_verdicts *out);
/* Notes which tips the trace lacks the data for, and returns how many others there are. */
size_t tt_note_unjudged(const tt_watch *watch, tt_notes *notes);

#endif
