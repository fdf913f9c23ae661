/* What a trace or a table says beside its rows. Go by a note's fields: its words may change between releases. */
#ifndef TRACETOOL_NOTE_H
#define TRACETOOL_NOTE_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TT_NOTE_REMARK = 0,      /* What the answer covers, or how to read it. */
    TT_NOTE_LEFT_OUT = 1,    /* Some of the input is not in the answer. */
    TT_NOTE_WARNING = 2,     /* The answer may be wrong. */
    TT_NOTE_MORE_ROWS = 3,   /* Only the first rows are given. */
    TT_NOTE_FOUND = 4,       /* A conclusion: something was found. */
    TT_NOTE_CLEAR = 5,       /* A conclusion: it was looked for, and is not there. */
    TT_NOTE_CANNOT_TELL = 6, /* The trace lacks what a conclusion needs. */
} tt_note_kind;

/* The library owns it, and may append fields. */
typedef struct {
    tt_note_kind kind;
    bool explains_no_rows;
    const char *text;  /* The whole sentence. */
    const char *cause; /* The end of `text`, without a label such as "no rows: ". */
    const char
        *subject;     /* What its figure is of: a device, a rank, a setting, a kind of step, a key of `info`; or "". */
    const char *unit; /* Of `value`: "bytes", "ns", "ratio", "percent", "count", or "" if the note has no figure. */
    double value;
} tt_note_info;

#ifdef __cplusplus
}
#endif
#endif
