#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

const char *tt_version(void)
{
    return TT_VERSION;
}

void tt_word_error(tt_error *err, tt_status status, const char *file, const char *format, ...)
{
    if (!err)
        return;
    err->status = status;
    err->file_length = err->cause_offset = 0;
    if (file) {
        snprintf(err->message, sizeof err->message, "%s: ", file);
        err->cause_offset = (unsigned)strlen(err->message);
        err->file_length = (unsigned)strnlen(file, err->cause_offset);
    }
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + err->cause_offset, sizeof err->message - err->cause_offset, format, args);
    va_end(args);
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
