#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

const char *tt_version(void)
{
    return TT_VERSION;
}

void tt_word_error(tt_error *err, tt_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

static _Atomic uint64_t shortages;

void tt_count_shortage(void)
{
    shortages++;
}

uint64_t tt_shortages(void)
{
    return shortages;
}

tt_status tt_take_options(void *ours, size_t size, const void *theirs, tt_error *err)
{
    memset(ours, 0, size);
    if (!theirs)
        return TT_OK;
    size_t given;
    memcpy(&given, theirs, sizeof given);
    if (given < sizeof given)
        return tt_fail(err, TT_BAD_ARGUMENT, "the options' `size` is not set; set it to the struct's sizeof");
    for (size_t i = size; i < given; i++)
        if (((const char *)theirs)[i])
            return tt_fail(err, TT_BAD_ARGUMENT, "an option is set that libtracetool %s does not have; upgrade it",
                           TT_VERSION);
    memcpy(ours, theirs, TT_MIN(size, given));
    return TT_OK;
}

void tt_note(tt_notes *notes, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    if (tt_shortage_if(len < 0))
        return;
    bool known = false;
    for (size_t i = 0; i < notes->len && !known; i++)
        known = strcmp(notes->at[i], text) == 0;
    if (known || tt_shortage_if(!TT_PUSH(*notes, text)))
        free(text);
}

void tt_notes_copy(tt_notes *to, const tt_notes *from)
{
    for (size_t i = 0; i < from->len; i++)
        tt_note(to, "%s", from->at[i]);
}

void tt_notes_free(tt_notes *notes)
{
    for (size_t i = 0; i < notes->len; i++)
        free(notes->at[i]);
    free(notes->at);
    *notes = (tt_notes){0};
}
