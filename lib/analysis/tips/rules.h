/* From the evidence to tips: when each is worth giving, what it would save, and its words. */
#ifndef TT_TIPS_RULES_H
#define TT_TIPS_RULES_H

#include "analysis/tips/watch.h"

typedef struct {
    const char *name, *advice;
    tt_buf evidence;
    int64_t saving_ns, saving_bytes; /* 0 bytes where it saves none, or the trace does not say. */
} tt_verdict;

/* False if the tip does not apply. Otherwise the caller frees the evidence, and checks that it has not failed. */
bool tt_judge(const tt_watch *watch, tt_tip tip, tt_verdict *out);
/* Notes which tips the trace lacks the data for, and returns how many others there are. */
size_t tt_note_unjudged(const tt_watch *watch, tt_notes *notes);

#endif
