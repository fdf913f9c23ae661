/* A list of notes. Each is worded once, where its figures are known; no code reads the words. */
#ifndef TT_UTIL_NOTES_H
#define TT_UTIL_NOTES_H

#include <tracetool/note.h>

#include "base/vec.h"

#define TT_WARNING_LABEL "warning: "

/* Zero-initialised means none. A note that is there already is not added again. */
typedef struct {
    tt_note_info **at;
    size_t len, cap;
    bool failed; /* Memory ran out, so one is missing. */
} tt_notes;

/* Takes all but `text` and `cause` from `fields`, and copies the subject. `unit` must be a literal. */
void tt_note_with(tt_notes *notes, tt_note_info fields, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define tt_note(notes, of_kind, ...) tt_note_with(notes, (tt_note_info){.kind = (of_kind)}, __VA_ARGS__)
#define tt_note_no_rows(notes, of_kind, ...) \
    tt_note_with(notes, (tt_note_info){.kind = (of_kind), .explains_no_rows = true}, __VA_ARGS__)
/* Adds another list's note. Unless `source` is NULL, the text begins "SOURCE: ". */
void tt_note_copy(tt_notes *to, const char *source, const tt_note_info *note);
void tt_notes_copy(tt_notes *to, const char *source, const tt_notes *from);
void tt_notes_free(tt_notes *notes);

static inline const char *tt_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
