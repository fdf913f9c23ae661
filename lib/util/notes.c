#include "util/notes.h"

#include <stdarg.h>
#include <stdio.h>

static bool has_text(const tt_notes *notes, const char *text)
{
    for (size_t i = 0; i < notes->len; i++)
        if (strcmp(notes->at[i]->text, text) == 0)
            return true;
    return false;
}

/* The text is "SOURCE: LABELcause". A note and its strings are one allocation. */
static void add(tt_notes *notes, tt_note_info fields, const char *source, tt_str label, const char *cause)
{
    tt_buf block = {0};
    tt_buf_add(&block, &fields, sizeof fields);
    if (source)
        tt_buf_printf(&block, "%s: ", source);
    tt_buf_str(&block, label);
    size_t cause_at = block.len;
    tt_buf_add(&block, cause, strlen(cause) + 1);
    size_t subject_at = block.len;
    const char *subject = fields.subject ? fields.subject : "";
    tt_buf_add(&block, subject, strlen(subject) + 1);

    tt_note_info *note = (tt_note_info *)block.at;
    notes->failed |= block.failed || !TT_RESERVE(*notes, notes->len + 1);
    if (notes->failed || has_text(notes, block.at + sizeof fields)) {
        free(block.at);
        return;
    }
    note->text = block.at + sizeof fields;
    note->cause = block.at + cause_at;
    note->subject = block.at + subject_at;
    note->unit = fields.unit ? fields.unit : "";
    notes->at[notes->len++] = note;
}

void tt_note_with(tt_notes *notes, tt_note_info fields, const char *format, ...)
{
    char *cause;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&cause, format, args);
    va_end(args);
    if (len < 0) {
        notes->failed = true;
        return;
    }
    tt_str label = TT_STR("");
    if (fields.explains_no_rows)
        label = TT_STR("no rows: ");
    else if (fields.kind == TT_NOTE_WARNING)
        label = TT_STR(TT_WARNING_LABEL);
    add(notes, fields, NULL, label, cause);
    free(cause);
}

void tt_note_copy(tt_notes *to, const char *source, const tt_note_info *note)
{
    add(to, *note, source, tt_str_between(note->text, note->cause), note->cause);
}

void tt_notes_copy(tt_notes *to, const char *source, const tt_notes *from)
{
    to->failed |= from->failed;
    for (size_t i = 0; i < from->len; i++)
        tt_note_copy(to, source, from->at[i]);
}

void tt_notes_free(tt_notes *notes)
{
    for (size_t i = 0; i < notes->len; i++)
        free(notes->at[i]);
    free((void *)notes->at);
    *notes = (tt_notes){0};
}
